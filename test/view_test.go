//go:build linux && !race

package test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/verbena-ib/verbena/internal/service"
	"github.com/verbena-ib/verbena/internal/testing/browser"
)

func TestTheViewBreaksAndMendsAFabric(t *testing.T) {
	l := newLab(t, "verbena up --view")
	l.see("#summary", "2 hosts · 1 switch · 4 links")
	l.see("#overview", "No port has a problem")

	l.find("node2/hca0", "node2/hca0")
	l.see("#actions", "verbena link down node2/hca0")
	l.press("#actions button", "Cut")
	l.see("#map", "1 with problems")
	l.see("#facts", "Down (Polling)")
	wantAll(t, l.shell("verbena faults"), "verbena link down node2/hca0/1")
	l.press("#fault-list button", "Undo")
	l.see("#facts", "Active (LinkUp)")
	l.see("#inside", "LinkDownedCounter1", "0xffff Default (full)")

	l.press("summary", "Impair the link")
	l.fill("[name=width]", "3x")
	l.see("#impair-command", `"3x"`)
	l.fill("[name=width]", "1x")
	l.see("#impair-command", "verbena link impair node2/hca0 --width 1x")
	l.keys(kb.Enter)
	l.see("#facts", "▼ 1xEDR, could be 4xEDR")
	l.press("#actions button", "Unplug")
	l.see("#fault-list", "verbena hca disable node2/hca0", "verbena hca enable node2/hca0")
	l.see("#facts", "Removed")
	wantNone(t, l.shell("verbena on node2 -- ibstat -l"), "hca0")
	l.press("#actions button", "Plug in")
	l.see("#facts", "Active (LinkUp)")
	l.press("#actions button", "Clear")
	l.see("#fault-list", "None.")

	// What a command does shows too.
	l.shell("verbena host remove node2")
	l.see("#summary", "1 host · 1 switch · 2 links")
	l.see("#message", `there is no place "node2/hca0"`)
}

func TestTheViewShowsTrafficRoutesAndCaptures(t *testing.T) {
	for _, flags := range []string{"", "--roce"} {
		t.Run(flags, func(t *testing.T) {
			l := newLab(t, "verbena up --view --hosts 40 --hcas 1 "+flags)
			pingpong := "ibv_rc_pingpong -e -g 0 -n 1000000000 -p $port"
			l.shell(setFreePort() + `
				verbena link impair node40 --delay 2ms
				verbena on node40 -- ` + pingpong + ` >/dev/null 2>&1 &
				listening $port
				verbena on node1 -- ` + pingpong + ` localhost >/dev/null 2>&1 &`)
			l.see("#overview", "node1/hca0/1 sends")
			l.ok(l.Await(`!document.querySelector("#map").textContent.includes(" 0 with traffic")`))
			l.find("node1", "node1")
			l.see("#inside", "ibv_rc_pingpong pid", "RC, RTS")
			l.ok(l.Await(`!document.querySelector("figcaption").textContent.includes("peak 0 b/s")`))
			l.press("#inside a", "QP 0x")
			l.see("#route", "Route of QP 0x", "It reaches node40/hca0/1 over 4 links", "impaired")
			l.see("#map", "4 on the route")

			l.ok(l.DownloadTo(l.dir))
			l.press("summary", "Capture packets")
			l.fill("[name=seconds]", "1")
			l.see("#capture-command", "timeout 1 verbena capture node1.pcapng node1")
			l.press("#capture button", "Download")
			l.shell("await test -e node1.pcapng")
			wantAll(t, l.shell("tshark -r node1.pcapng -c 20"), "RC Send")

			l.shell("verbena link down node2")
			l.press("summary", "Light a route")
			l.fill("[name=to]", "node2"+kb.Enter)
			l.see("#route", "It ends at")
		})
	}
}

func TestTheViewListsWhatWentWrong(t *testing.T) {
	l := newLab(t, linkExamples(t)+`
		cc -g examples/sanitizer/reuse.c -o reuse -libverbs
		verbena up --view --sanitize`)
	l.shell(`verbena on node1 -- ./reuse >/dev/null || :
		verbena fail reg_mr --on node2
		must_fail verbena on node2 -- ibv_rc_pingpong
		verbena link impair node2/hca1 --delay 1m
		verbena on node2 -- smpquery -C hca1 -t 60000 -D nodeinfo 0,1 >/dev/null 2>&1 &`)
	l.see("#news-list", "buffer-changed", "reuse.c:47", "(ENOMEM)", " waits for ")

	l.press("#filter label", "Stuck")
	l.ok(l.Await(`!document.querySelector("#news-list").textContent.includes(" waits for ")`))
	l.fill("[name=words]", "enomem NODE2")
	l.ok(l.Await(`document.querySelectorAll("#news-list li").length === 1`))
	l.press("#news-list a", "node2/hca0")
	l.see("#facts h2", "node2/hca0")
}

func TestTheViewTakesALIDInItsSubnet(t *testing.T) {
	const rails = `version: 1
hosts: [{name: a1, adapters: [{name: x}, {name: y}]}, {name: a2, adapters: [{name: x}, {name: y}]}]
switches: [{name: left}, {name: right}]
cables: [[a1/x, left/1], [a2/x, left/2], [a1/y, right/1], [a2/y, right/2]]`
	l := newLab(t, "verbena up --view -f "+writeSharedFile(t, "view-rails.yaml", rails))
	l.fill("#query", "2"+kb.Enter)
	l.see("#message", "both a1/x/1 and a1/y/1 have the LID 2")
	l.shell(`verbena counter set right/1 SymbolErrorCounter 500
		verbena on a1 -- ibping -C y -c 1 -t 50 3`)
	l.press("#news-list a", "LID 2")
	l.see("#facts", "a1/y/1", "at the other end: SymbolErrorCounter 500")
}

func TestTheViewKeepsUsersTextAsText(t *testing.T) {
	const markup = `<img src=x onerror=alert(1)>&amp;`
	fabric := fmt.Sprintf("version: 1\nhosts: [{name: a, adapters: [{name: hca0, description: %q}]}]\n", markup)
	l := newLab(t, "verbena up --view -f "+writeSharedFile(t, "markup.yaml", fabric))
	l.shell(`ln -s "$(command -v ibv_asyncwatch)" '<img src=x>'
		verbena on a -- './<img src=x>' >/dev/null 2>&1 &`)
	l.find("a", "a")
	l.see("#facts", markup)
	l.see("#inside", "<img src=x> pid")
	l.fill("#query", markup+kb.Enter)
	l.see("#message", markup)
	l.ok(l.Await(`document.images.length === 0`))
}

func TestTheViewIsNavigable(t *testing.T) {
	l := newLab(t, "verbena up --view --hosts 700 --hcas 1")
	l.see("#map", "hosts folded")
	var stat struct{ Ports []service.Port }
	l.ok(json.Unmarshal([]byte(l.shell("verbena stat --json node[500,600]")), &stat))
	l.find(fmt.Sprint("LID ", stat.Ports[0].LID), "node500/hca0/1")
	l.find(stat.Ports[1].PortGUID.String(), "node600/hca0/1")
	l.find("DE33", "node33")
	l.ok(l.Await(`!document.querySelector("#map").textContent.includes("hosts folded")`))
	l.ok(l.Do(chromedp.Reload()))
	l.see("#facts h2", "node33")
	l.ok(l.Await(`/^[1-9].*on the route$/.test(document.querySelector("#map").textContent)`)) // and not folded

	// The host and its leaf are now in the middle of the map, one above the other.
	x, y := l.pointAt("switch2")
	l.ok(l.Do(chromedp.MouseClickXY(x, y, chromedp.ButtonModifiers(chromedp.ModifierShift))))
	l.see("#route", "It reaches switch2/0 over 1 link")
	l.ok(l.Do(chromedp.MouseClickXY(x, y)))
	l.see("#facts", "switch · switch2")

	l.shell("verbena link down node7")
	l.keys("m0" + kb.Escape)
	l.see("#map", "1 with problems", "hosts folded")
	l.see("#overview", "2 ports with problems")
	l.keys("n")
	l.see("#facts h2", "node7/hca0/1")
	l.keys("n")
	l.see("#facts h2", "switch1/7")
	l.keys("/")
	l.ok(l.Await(`document.activeElement.id === "query"`))

	const paper = `document.querySelector("#map").getContext("2d").getImageData(0, 0, 1, 1).data[0]`
	l.keys(kb.Escape + "0")
	l.ok(l.Prefer(browser.Dark))
	l.ok(l.Await(paper + " < 50"))
	l.ok(l.Prefer(browser.Light))
	l.ok(l.Await(paper + " > 200"))
	l.ok(l.Resize(360, 700))
	l.ok(l.Await(`innerWidth === 360 && document.documentElement.scrollWidth <= 360`))
}

// pointAt moves the pointer down the middle of the map until its tip names a node.
func (l *lab) pointAt(name string) (x, y float64) {
	l.t.Helper()
	x = must(browser.Evaluate[float64](l.Tab, `document.querySelector("#map").clientWidth / 2`))
	for y = 50; y < 700; y += 20 {
		l.ok(l.Do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, x, y)))
		if must(browser.Evaluate[string](l.Tab, `document.querySelector("#tip").textContent`)) == name {
			return x, y
		}
	}
	l.t.Fatalf("%s is not in the middle of the map", name)
	return 0, 0
}

func TestTheViewRecovers(t *testing.T) {
	l := newLab(t, "verbena up")
	tunnel := newTunnel(t, startView(t, l.inside("exec verbena view")))
	l.open(tunnel.url)
	l.find("node1", "node1")

	tunnel.setBroken(true)
	l.see("#banner", "The connection to Verbena is lost")
	l.shell("verbena link down node1/hca0")
	tunnel.setBroken(false)
	l.see("#state", "Live")
	l.see("#facts", "1 of 2 links Active")

	l.shell("verbena down")
	l.see("#banner", "The fabric has ended")
	l.ok(l.Await(`document.querySelector("#actions").inert`))
	l.shell("verbena up --hosts 3")
	l.see("#summary", "3 hosts")
	l.see("#facts", "2 of 2 links Active")
	l.shell(`kill -9 $(verbena ls | awk 'NR == 2 { print $2 }')`)
	l.see("#banner", "The fabric's process has died")
}

func TestTheViewOfRunEndsWithItsCommand(t *testing.T) {
	l := newLab(t, "mkfifo end")
	l.open(startView(t, l.inside("trap : TERM; verbena run --view -- cat end")))
	l.shell(": >end")
	l.see("#banner", "The fabric has ended")
}

func TestAViewFromAHostsNamespaceIsReachable(t *testing.T) {
	url := startView(t, "exec verbena run --netns -- verbena view")
	response := must(http.Get(url + "api/details?place=node2"))
	defer response.Body.Close()
	wantAll(t, string(must(io.ReadAll(response.Body))), `"place":"node2/hca1/1"`)

	port, _, _ := strings.Cut(strings.TrimPrefix(url, "http://127.0.0.1:"), "/")
	wantFailure(t, "verbena run -- verbena view --port "+port, 1, "listen on port "+port, "address already in use")
	wantFailure(t, "XDG_RUNTIME_DIR=$PWD verbena view", 1, "verbena up")
}

// The layout is checked inside the page, on made-up maps.
func TestTheViewsLayoutKeepsNodesApart(t *testing.T) {
	const check = `(async () => {
		const { Graph } = await import("./graph.js");
		const { layOut } = await import("./layout.js");
		const times = (n, f) => Array.from({ length: n }, (_, i) => f(i));
		function lay(levels, cables, hostsEach) {
			const nodes = Object.entries(levels).map(([name, level]) => ({ name, level, kind: "switch" }));
			const hosts = nodes.filter((s) => s.level === 0)
				.flatMap((s) => times(hostsEach, (i) => [s.name + "h" + i, s.name]));
			nodes.push(...hosts.map(([name]) => ({ name, level: 0, kind: "host" })));
			nodes.push({ name: "alone", level: 0, kind: "host" });
			const graph = new Graph({ nodes, links: [...hosts, ...cables].map((c, i) => c.map((n) => n + "/" + i)) });
			return { graph, layout: layOut(graph) };
		}
		const named = (prefix, n, level) => Object.fromEntries(times(n, (i) => [prefix + i, level]));
		const torus = lay(named("s", 35, 0), times(35, (i) =>
			[["s" + i, "s" + (i - (i % 7) + ((i + 1) % 7))], ["s" + i, "s" + ((i + 7) % 35)]]).flat(), 3);
		const pods = lay({ ...named("l", 70, 0), ...named("m", 7, 1), ...named("c", 90, 2) }, [
			...times(70, (i) => ["l" + i, "m" + (i % 7)]), ...times(630, (i) => ["m" + (i % 7), "c" + (i % 90)])], 9);
		const tree = lay({ ...named("l", 2, 0), ...named("s", 9, 1) },
			[["l0", "l0"], ...times(18, (i) => ["l" + (i % 2), "s" + (i % 9)])], 200);

		const cube = lay(named("s", 60, 0), times(60, (i) => [[1, 3], [3, 4], [12, 5]].map(([stride, size]) => {
			const at = Math.floor(i / stride) % size;
			return ["s" + i, "s" + (i + (((at + 1) % size) - at) * stride)];
		})).flat(), 1);

		const problems = [];
		for (const { graph } of [torus, cube, pods, tree]) {
			for (const [i, a] of graph.nodes.entries()) {
				const overlaps = (b) => a.x < b.x + b.width && b.x < a.x + a.width &&
					a.y < b.y + b.height && b.y < a.y + a.height;
				if (!(a.width > 0) || graph.nodes.slice(i + 1).some(overlaps)) problems.push(a.name);
			}
			const isDrawable = (link) => link.path.length > 1 && link.path.every((p) => Number.isFinite(p.x + p.y));
			problems.push(...graph.links.filter((link) => !isDrawable(link)).map((link) => link.fromPlace));
		}
		const columns = new Set(torus.graph.nodes.filter((n) => n.kind === "switch").map((n) => n.x)).size;
		const planes = new Set(cube.graph.nodes.map((n) => n.plane)).size;
		return [columns + " columns", planes + " planes", pods.layout.pods.length + " pods", ...problems].join(", ");
	})()`
	l := newLab(t, "verbena up --view")
	wantWords(t, must(browser.Evaluate[string](l.Tab, check)), "7 columns, 5 planes, 7 pods")
}
