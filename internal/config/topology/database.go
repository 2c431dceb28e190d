package topology

// This file reads the tables of ibdiagnet2.db_csv that describe a fabric.

import "github.com/verbena-ib/verbena/internal/ib"

// databaseReader keeps what the table of ports says until the links are known.
type databaseReader struct {
	*builder
	rates map[*recordPort]portRates
}

// portRates are a port's fields of PortInfo.
type portRates struct {
	activeWidth, widths ib.Widths
	activeSpeed, speeds ib.Speeds
}

func isDatabaseLine(c cursor) bool {
	name, _ := tableMarker(string(c), "START_")
	return name == "NODES" || name == "LINKS"
}

func parseDatabase(text []byte) (*Fabric, *Error) {
	d := databaseReader{builder: newBuilder(), rates: map[*recordPort]portRates{}}
	tables := d.readTables(text, "NODES", "PORTS", "LINKS", "SWITCHES")
	for _, name := range []string{"NODES", "PORTS", "LINKS"} {
		if tables[name] == nil {
			d.failf("the file ends without a table START_%s; it may be cut short", name)
			return nil, d.err
		}
	}
	for r := range d.rows(tables["NODES"], "NodeDesc", "NumPorts", "NodeType", "NodeGUID") {
		d.readNode(r)
	}
	for r := range d.rows(tables["PORTS"], "NodeGuid", "PortGuid", "PortNum") {
		d.readPort(r)
	}
	for r := range d.rows(tables["LINKS"], "NodeGuid1", "PortNum1", "NodeGuid2", "PortNum2") {
		d.readLink(r)
	}
	if switches := tables["SWITCHES"]; switches != nil {
		for r := range d.rows(switches, "NodeGUID") {
			d.readSwitch(r)
		}
	}
	return d.finish()
}

func (d databaseReader) readNode(r row) {
	said := Node{Identity: ib.Identity{
		Type:       ib.NodeType(r.number("NodeType", 8)),
		GUID:       r.guid("NodeGUID"),
		SystemGUID: r.guid("SystemImageGUID"),
		Model:      ib.Model{Vendor: uint32(r.number("VendorID", 24)), Device: uint16(r.number("DeviceID", 16))},
	}}
	if said.Type < ib.NodeCA || said.Type > ib.NodeRouter {
		d.failf("NodeType is 1, 2 or 3, not %d", said.Type)
	}
	said.Port0.GUID = r.guid("PortGUID")
	node := d.define(said.GUID.String(), said, r.number("NumPorts", 8))
	node.Description = r.text("NodeDesc")
}

// node returns the node whose GUID is in a column, or fails and returns nil.
func (d databaseReader) node(r row, column string) *record {
	guid := r.guid(column)
	node := d.byID[guid.String()]
	if node == nil {
		d.failf("the table of nodes does not have %v", guid)
	}
	return node
}

func (d databaseReader) readSwitch(r row) {
	if node := d.node(r, "NodeGUID"); node != nil && node.Type == ib.NodeSwitch {
		node.BasePort0 = r.has("ENP0") && r.number("ENP0", 1) == 0
	}
}

func (d databaseReader) readPort(r row) {
	node := d.node(r, "NodeGuid")
	if node == nil {
		return
	}
	num := r.number("PortNum", 8)
	port := node.port(0)
	if num != 0 || node.Type != ib.NodeSwitch {
		port = d.portOf(node, num)
	}
	if port == node.addressed(port) {
		d.setGUID(port, r.guid("PortGuid"))
		d.setLID(port, r.number("LID", 16), ib.LMC(r.number("LMC", 3)), true)
	}
	d.rates[port] = portRates{
		activeWidth: ib.Widths(r.number("LinkWidthActv", 8)),
		widths:      ib.Widths(r.number("LinkWidthSup", 8)),
		activeSpeed: databaseSpeeds(r.number("LinkSpeedActv", 31)),
		speeds:      databaseSpeeds(r.number("LinkSpeedSup", 31)),
	}
}

// databaseSpeeds decodes ibdiagnet's sets of speeds. From the lowest, their bytes are PortInfo's
// speeds, its extended speeds, Mellanox's own, and PortInfo's second extended speeds.
func databaseSpeeds(bits int) (set ib.Speeds) {
	for speed, bit := range [...]int{
		ib.SDR: 0, ib.DDR: 1, ib.QDR: 2,
		ib.FDR: 8, ib.EDR: 9, ib.HDR: 10, ib.NDR: 11,
		ib.FDR10: 16,
		ib.XDR:   24,
	} {
		if bits>>bit&1 != 0 {
			set |= ib.Speed(speed).Only()
		}
	}
	return set
}

func (d databaseReader) readLink(r row) {
	from := d.node(r, "NodeGuid1")
	to := d.node(r, "NodeGuid2")
	if from == nil || to == nil {
		return
	}
	near, far := d.link(from, r.number("PortNum1", 8), to, r.number("PortNum2", 8))
	couldBe := ib.Rate{
		Width: (d.rates[near].widths & d.rates[far].widths).Best(),
		Speed: (d.rates[near].speeds & d.rates[far].speeds).Best(),
	}
	for _, p := range []*recordPort{near, far} {
		rates := d.rates[p]
		if rates.activeWidth.Best() == 0 || rates.activeSpeed == 0 {
			d.warnf(d.line, "%v has no known rate, so the link has its other end's, or the default", p)
			continue
		}
		p.compare(ib.Rate{Width: rates.activeWidth.Best(), Speed: rates.activeSpeed.Best()}, couldBe)
	}
}
