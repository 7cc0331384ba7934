package match

import (
	"fmt"
	"strconv"
	"strings"

	"weir/capture/packet"
)

// Protocols is a list of IP protocol numbers. As text it has names where they exist.
type Protocols []uint8

// protocolNames holds IANA's keywords and common aliases. The first is written.
var protocolNames = map[uint8][]string{
	packet.ICMP: {"icmp", "icmpv4"}, 2: {"igmp"}, packet.IPIP: {"ipip", "ipv4", "ipencap"}, packet.TCP: {"tcp"}, 8: {"egp"},
	packet.UDP: {"udp"}, 33: {"dccp"}, packet.IPv6: {"ipv6"}, 46: {"rsvp"}, packet.GRE: {"gre"}, packet.ESP: {"esp"}, 51: {"ah"},
	packet.ICMPv6: {"icmpv6", "icmp6", "ipv6-icmp"}, 88: {"eigrp"}, 89: {"ospf"}, 103: {"pim"}, 112: {"vrrp"}, 115: {"l2tp"},
	packet.SCTP: {"sctp"}, 136: {"udplite"},
}

var protocolNumbers = func() map[string]uint8 {
	numbers := map[string]uint8{}
	for number, names := range protocolNames {
		for _, name := range names {
			numbers[name] = number
		}
	}
	return numbers
}()

// Protocol reads one protocol's name or number.
func Protocol(text string) (number uint8, ok bool) {
	if number, ok = protocolNumbers[strings.ToLower(text)]; ok {
		return number, true
	}
	n, err := whole(text, 8)
	return uint8(n), err == nil
}

// ProtocolName returns a protocol's name, or else its number.
func ProtocolName(number uint8) string {
	if names, ok := protocolNames[number]; ok {
		return names[0]
	}
	return strconv.Itoa(int(number))
}

// ParseProtocols reads a list of protocol names and numbers.
func ParseProtocols(text string) (Protocols, error) {
	if Anything(text) {
		return nil, nil
	}
	return parseList(strings.ReplaceAll(text, "/", " "), func(item string) ([]uint8, error) {
		number, ok := Protocol(item)
		if !ok {
			return nil, fmt.Errorf("%q is not an IP protocol; write a name such as tcp, udp or icmp, or a number up to 255", item)
		}
		return []uint8{number}, nil
	})
}

func (p Protocols) String() string { return join(p, ProtocolName) }

// MarshalText writes a list that ParseProtocols reads.
func (p Protocols) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText is ParseProtocols.
func (p *Protocols) UnmarshalText(text []byte) (err error) {
	*p, err = ParseProtocols(string(text))
	return err
}
