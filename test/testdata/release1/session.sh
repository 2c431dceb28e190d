# Uses every command of the first release, in this directory, and prints a transcript.

# show COMMAND prints a command, its standard output and its exit status. What Verbena says on
# standard error is for people, and may change.
show() {
	printf '$ %s\n' "$1"
	status=0
	(eval "$1") 2>/dev/null || status=$?
	echo "@ status $status"
}

# interrupt_once_written FILE COMMAND... runs a command until its output, in the file, has begun.
interrupt_once_written() {
	file=$1
	shift
	timeout 60 "$@" >"$file" &
	until [ -s "$file" ]; do sleep 0.02; done
	kill -TERM $!
	wait $!
}

# Every command still has its flags. With --help they are parsed, and nothing is done.
shape='-f x --file=x --hosts=1 --hcas=1'
fabric="$shape --netns --no-direct --partitions=x --seed=1 --sm=none"
while IFS=: read -r command flags; do
	show "verbena $command$flags --name=x --help | grep -c -m 1 '^  verbena $command'"
done <<END
addr: -6 --ipv6 --json
capture
check: --json
completion bash: --no-descriptions
doctor: --json
down
fail: --clear --errno=x --nth=x --number=x --on=x --status=x
hca disable
hca enable
ipoib add: --address=x,y --connected
ipoib list: --json
ipoib remove
link down
link impair: --clear --corrupt=x --delay=x --duplicate=x --loss=x --rate=x --reorder=x
link up
ls: --json
objects: --json
on
partition add: --full=x,y --limited=x,y --ipoib
partition list: --json
partition remove
run: $fabric --capture=x --host=x --strict
shell: $fabric --capture=x --host=x --strict
stat: --json -w --watch
switch down
switch up
topology: $shape --format=x
up: $fabric
version: --json
why: -f --follow --json
END

# Files and shapes
for file in every-key.yaml manual.yaml two-rails.yaml tenants.yaml; do
	show "verbena check $file"
	show "verbena topology -f $file"
	show "verbena run --netns -f $file -- sh -c 'verbena stat; verbena partition list; verbena ipoib list'"
done
show 'verbena check cluster.topo'
show 'verbena run -f cluster.topo -- verbena topology --format ibnetdiscover | grep -v "^#"'
show 'verbena run -f cluster.topo -- verbena stat | grep Active'
show 'verbena check --json every-key.yaml'
show 'verbena run -f every-key.yaml -- verbena topology --format ibnetdiscover | grep -v "^#"'
show 'verbena run -f every-key.yaml --host beta -- sh -c "! ibv_rc_pingpong && verbena why | grep -c EPERM"'
show 'verbena run -f every-key.yaml --host gamma -- sh -c "cat /sys/class/infiniband/hca0/ports/1/pkeys/[01]"'
show 'verbena topology --hosts 3 --hcas 1 --format dot | grep -c " -- "'
show 'verbena topology --file two-rails.yaml --format svg | grep -c "<svg"'
for shape in '--hosts 40 --hcas 1' '--hosts 700'; do
	show "verbena run $shape -- verbena stat | tr -s ' ' | cksum"
done

# Exit statuses
show 'verbena run -- sh -c "exit 7"'
show 'verbena run -- ./manual.yaml'
show 'verbena run -- no-such-program'
show 'verbena run --hosts 0 -- true'
show 'verbena run --no-such-flag -- true'
show 'verbena run -f no-such-file -- true'
show 'verbena run -- verbena run -- true'
show 'verbena run --strict -- ibv_devinfo -l'
show 'verbena run --strict -- sh -c "ibv_rc_pingpong -r 99999999; :"'
show 'verbena check no-such-file'
show 'verbena check session.sh'
show 'verbena topology --hosts 2 --format no-such-format'
show 'verbena no-such-command'
show 'verbena stat'
show 'verbena down'
show 'verbena on node1 -- true'

# The flags of run and shell
show 'verbena run --sm none --hcas 1 -- verbena stat'
show 'verbena run --sm builtin --partitions partitions.conf --seed 5 -- verbena partition list'
show 'verbena run --no-direct --capture sweep.pcapng -- true && od -An -N4 -tx1 sweep.pcapng'
show 'echo "ibstat -p" | SHELL=/bin/sh verbena shell --host node2'
show '(verbena version; verbena --version; verbena -v) | cut -d" " -f1'
show 'verbena version --json'
show 'verbena doctor >/dev/null'

# A lasting fabric
show 'verbena ls'
show 'verbena ls --json'
show 'verbena up --name old --netns --hcas 1'
show 'verbena up --name old'
show 'verbena ls | sed "s/[0-9]\{2,\}/PID/"'
show 'verbena ls --json'
show 'verbena stat --name old'
show 'verbena stat --json node2'
show 'verbena stat switch1/1'
show 'verbena stat node9'
show 'verbena stat --watch | head -1'
show 'verbena stat --watch --json node2 | head -1'
show 'verbena addr node2; verbena addr -6 node2/hca0; verbena addr --ipv6 node1/hca0/1'
show 'verbena addr --json node2'
show 'verbena addr node9'
show 'verbena on node2 -- sh -c "hostname; exit 3"'
show 'verbena on node2 ibstat -p'
show 'verbena on node9 -- true'
show 'verbena on node2 -- no-such-program'
show 'verbena on node1 -- verbena doctor --json'
show 'verbena why; verbena objects'
show 'verbena why --json'
show 'verbena objects --json'

show 'verbena partition add blue 0x10 --ipoib --full node1 --limited node2'
show 'verbena ipoib add node1/hca0 0x10 --address 10.1.0.1/24 --connected'
show 'verbena ipoib add node2/hca0 0x10 --address 10.1.0.2/24'
show 'verbena on node1 -- ping -c 1 -w 20 10.1.0.2 >/dev/null'
show 'verbena partition list'
show 'verbena partition list --json'
show 'verbena ipoib list'
show 'verbena ipoib list --json'
show 'verbena ipoib remove node1/hca0 0x10'
show 'verbena partition remove blue node2 && verbena partition list'
show 'verbena partition remove blue'
show 'verbena partition remove blue'

show 'verbena hca disable node2/hca0 && verbena stat node2'
show 'verbena stat --json node2'
show 'verbena hca enable node2 && verbena stat node2'
show 'verbena link down node2 && verbena stat node2'
show 'verbena link up switch1 && verbena stat node2'
show 'verbena switch down switch1 && verbena stat'
show 'verbena switch up switch1 && verbena stat'
show 'verbena link impair node2 --loss 1% --corrupt 1% --duplicate 1% --reorder 1% --delay 200us --rate 100Mb/s'
show 'verbena stat node2'
show 'verbena link impair node2 --clear && verbena stat node2'
show 'verbena link impair node2 --loss 200%'
show 'verbena link down'
show 'verbena fail completion --status REM_ACCESS_ERR --nth all --number 17 && verbena fail --clear'
calls='accept alloc_mw alloc_pd attach_mcast bind_addr connect create_ah create_comp_channel create_cq
	create_id create_qp create_srq dealloc_mw dealloc_pd dereg_mr destroy_ah destroy_cq destroy_qp
	destroy_srq detach_mcast disconnect join_multicast listen modify_qp modify_srq open_device
	query_device query_gid query_port query_qp query_srq reg_mr reject req_notify_cq resize_cq
	resolve_addr resolve_route umad_register umad_send'
errnos='ENOMEM EINVAL EIO EBUSY EPERM EACCES EFAULT ENODEV ENOENT ENOSYS EOPNOTSUPP ETIMEDOUT EMFILE
	ENOBUFS EADDRINUSE EADDRNOTAVAIL ENETUNREACH EHOSTUNREACH ECONNREFUSED ECONNRESET'
show 'for call in $calls; do verbena fail $call || echo $call; done'
show 'for errno in $errnos; do verbena fail rdma_listen --errno $errno || echo $errno; done'
show 'verbena fail --clear'
show 'verbena fail no_such_call'
show 'verbena fail ibv_reg_mr --errno EFAULT --nth 1 --on node1'
show 'verbena on node1 -- ibv_rc_pingpong'
show 'verbena why | grep -c "node1/hca0.*EFAULT"'
show 'verbena run -- sh -c "verbena fail alloc_pd; ibv_rc_pingpong; verbena why --json"'
show 'interrupt_once_written causes verbena why --follow --json; head -1 causes'

verbena on node2 -- ibv_srq_pingpong -q 1 -e -p 0 >/dev/null 2>&1 &
until verbena objects 2>/dev/null | grep -q 'QP.*INIT'; do sleep 0.05; done
show 'verbena objects node2 | sed -E "s/ (0x[0-9a-f]+|[0-9]+)/ N/g"'
show 'verbena objects --json'
show 'verbena fail qp && verbena fail cq && verbena fail srq'
show 'interrupt_once_written node1.pcapng verbena capture - node1; od -An -N4 -tx1 node1.pcapng'
show 'verbena down --name old'
wait
