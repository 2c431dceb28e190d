//go:build linux

package test

import "testing"

// makeFakeAdapterFiles is a script for a new mount namespace. It makes files that stand in for those
// of a machine's own adapter, and links and bind mounts that lead to them. It defines `print_state`,
// in whose output any change to those files would show.
const makeFakeAdapterFiles = `
	# Replace /dev and parts of /sys with empty directories, and keep the basic devices.
	mkdir dev
	mount --rbind /dev dev
	for dir in /sys/class /sys/devices /dev; do mount -t tmpfs -o mode=755 none $dir; done
	for file in null zero urandom; do
		touch /dev/$file
		mount --bind dev/$file /dev/$file
	done
	ln -s /proc/self/fd /dev/fd

	real=/sys/devices/pci0000:00/0000:00:01.0/infiniband
	mkdir -p $real/hca0 $real/mlx5_0 /sys/class/infiniband /dev/infiniband /dev/char
	ln -s $real/hca0 $real/mlx5_0 /sys/class/infiniband
	ln -s ../infiniband/uverbs9 /dev/char/231:201
	for file in $real/hca0/node_desc $real/mlx5_0/node_desc \
		/dev/infiniband/uverbs0 /dev/infiniband/uverbs9; do
		echo real >$file
	done

	# Other ways to reach them.
	ln -s /sys/class/infiniband/hca0 card
	ln -s /dev/infiniband/uverbs9 node
	ln -s /dev/infiniband/new dangling
	mkdir sys devices
	mount --rbind /sys sys
	mount --rbind /dev devices

	print_state() { find /sys/class /sys/devices /dev/infiniband -printf '%p %s %m %C@\n' | sort; }
`

// tryToChangeAdapterFiles tries to read and change the files of makeFakeAdapterFiles, by every path.
// It then shows that it sees the fabric's adapters, one of which it has described anew, and that it
// can still change ordinary files.
const tryToChangeAdapterFiles = `
	for file in \
		/sys/class/infiniband/hca0/node_desc \
		/sys//class/./infiniband/mlx5_0/node_desc \
		card/node_desc \
		node \
		dangling \
		sys/class/infiniband/hca0/node_desc \
		sys/devices/pci0000:00/0000:00:01.0/infiniband/hca0/node_desc \
		devices/infiniband/uverbs9 \
		/dev/char/231:201 \
		/dev/infiniband/uverbs9 \
		/proc/self/root/dev/infiniband/uverbs9 \
		/sys/devices/pci*/*/infiniband/hca0/node_desc
	do
		(echo changed >$file)
		(set -C; echo changed >$file)
		grep real $file
		touch $file
		chmod 0 $file
		truncate -s 0 $file
	done 2>/dev/null
	(
		cd /dev && echo changed >infiniband/uverbs9
		cd /sys/class && echo changed >infiniband/mlx5_0/node_desc
	) 2>/dev/null
	{
		rm /dev/infiniband/uverbs0
		rm -r /sys/class/infiniband
		mv /dev/infiniband /dev/moved
		ln /dev/infiniband/uverbs9 /dev/same
		ln -s x /dev/infiniband/link
		mkdir /dev/infiniband/dir card/dir
		touch /dev/own
		mv /dev/own /dev/infiniband/own
	} 2>/dev/null

	ls /sys/class/infiniband
	cat card/node_desc

	touch own
	ln -s node other
	chmod 600 own
	mv own moved
	rm other moved
	mkdir dir
	rmdir dir
	echo unhindered`

func TestTheMachinesOwnAdapterIsNotTouched(t *testing.T) {
	skipWithoutNamespaces(t)
	callCreat := python(`import ctypes; ctypes.CDLL(None).creat(b"/dev/infiniband/uverbs9", 0)`)
	for _, shell := range []string{"dash", withoutLibrary + "dash", "busybox sh"} {
		t.Run(shell, func(t *testing.T) {
			output := runScriptOK(t, inNamespaces(makeFakeAdapterFiles+`
				print_state >before
				verbena run -- `+shell+` -c `+quote(tryToChangeAdapterFiles)+`
				verbena run -- `+callCreat+`
				verbena run -- scenario queues_resize_with_their_entries
				print_state | diff before -`))
			wantWords(t, output, "hca0 hca1 changed unhindered")
		})
	}
}

func TestEmulatedFilesCanBeCopied(t *testing.T) {
	for _, cp := range []string{"cp", withoutLibrary + "cp", "busybox cp"} {
		t.Run(cp, func(t *testing.T) {
			output, _ := runOnFabric(t, "", "cp="+quote(cp)+`
				card=/sys/class/infiniband/hca1
				$cp $card/node_guid $card/node_desc .
				$cp -r $card/ports .
				chmod -R u+w ports
				cmp node_guid $card/node_guid
				diff -r ports/1/pkeys $card/ports/1/pkeys
				cat node_desc ports/1/lid`)
			wantWords(t, output, "node1 hca1 0x3")
		})
	}
}
