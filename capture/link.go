package capture

import "fmt"

// A Link is a link-layer header type, numbered as in pcap files.
type Link uint16

// The link types that Weir decodes.
const (
	Loopback     Link = 0 // BSD loopback, address family in the writer's byte order
	Ethernet     Link = 1
	PPP          Link = 9
	RawBSD       Link = 12 // some writers store their system's own number for Raw
	RawOpenBSD   Link = 14
	PPPSerial    Link = 50
	PPPoE        Link = 51
	Raw          Link = 101
	CiscoHDLC    Link = 104
	LoopbackBig  Link = 108
	LinuxCooked  Link = 113
	RawIPv4      Link = 228
	RawIPv6      Link = 229
	NFLOG        Link = 239
	LinuxCooked2 Link = 276
)

const convertWireless = "convert it to Ethernet with airdecap-ng, from aircrack-ng"

var links = map[Link]struct {
	name    string
	decoded bool
	cure    string
}{
	Loopback:     {name: "BSD loopback", decoded: true},
	Ethernet:     {name: "Ethernet", decoded: true},
	PPP:          {name: "PPP", decoded: true},
	RawBSD:       {name: "raw IP", decoded: true},
	RawOpenBSD:   {name: "raw IP", decoded: true},
	PPPSerial:    {name: "PPP in HDLC", decoded: true},
	PPPoE:        {name: "PPPoE", decoded: true},
	Raw:          {name: "raw IP", decoded: true},
	CiscoHDLC:    {name: "Cisco HDLC", decoded: true},
	LoopbackBig:  {name: "OpenBSD loopback", decoded: true},
	LinuxCooked:  {name: "Linux cooked v1", decoded: true},
	RawIPv4:      {name: "raw IPv4", decoded: true},
	RawIPv6:      {name: "raw IPv6", decoded: true},
	NFLOG:        {name: "NFLOG", decoded: true},
	LinuxCooked2: {name: "Linux cooked v2", decoded: true},

	6:   {name: "Token Ring"},
	10:  {name: "FDDI", cure: "cut it to raw IP with: editcap -L -C 21 -T rawip IN OUT"},
	105: {name: "802.11", cure: convertWireless},
	107: {name: "Frame Relay"},
	117: {name: "pflog"},
	119: {name: "802.11 with Prism headers", cure: convertWireless},
	127: {name: "802.11 with radiotap headers", cure: convertWireless},
	163: {name: "802.11 with AVS headers"},
	187: {name: "Bluetooth HCI"},
	189: {name: "USB"},
	192: {name: "PPI"},
	197: {name: "Endace ERF", cure: "convert it with: editcap -F pcap -T ether IN OUT"},
	201: {name: "Bluetooth HCI"},
	220: {name: "USB"},
	227: {name: "SocketCAN"},
	249: {name: "USB"},
	253: {name: "Netlink"},
}

func (l Link) String() string {
	if known, ok := links[l]; ok {
		return known.name
	}
	return fmt.Sprintf("link type %d", l)
}

// Check returns nil if Weir decodes the link type. The error names the type,
// and the way to convert it if there is one.
func (l Link) Check() error {
	known, ok := links[l]
	switch {
	case known.decoded:
		return nil
	case !ok:
		return fmt.Errorf("link type %d is not supported", l)
	case known.cure == "":
		return fmt.Errorf("link type %d (%s) is not supported", l, known.name)
	}
	return fmt.Errorf("link type %d (%s) is not supported; %s", l, known.name, known.cure)
}
