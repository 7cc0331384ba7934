package anonymize

import (
	"net"
	"net/netip"
	"strconv"
	"strings"
)

const (
	digits    = "0123456789"
	hexDigits = digits + "abcdefABCDEF"
)

// Text replaces every IP address, prefix and MAC address that is spelled out in
// s. IPv4 may have dashes or underscores for its dots, as in names of files.
func (m *Mapper) Text(s string) string {
	var out strings.Builder
	done := 0
	for i := 0; i < len(s); i++ {
		// An address begins a word, or at least a number.
		if !in(hexDigits+":", s[i]) || i > 0 && (in(digits, s[i-1]) || isLetter(s[i-1]) && !in(digits, s[i])) {
			continue
		}
		if text, n := m.replaceFirst(s[i:]); n > 0 {
			out.WriteString(s[done:i] + text)
			done = i + n
			i = done - 1
		}
	}
	if done == 0 {
		return s
	}
	return out.String() + s[done:]
}

func in(set string, c byte) bool { return strings.IndexByte(set, c) >= 0 }
func isLetter(c byte) bool       { return 'a' <= c|0x20 && c|0x20 <= 'z' }

// span returns how many bytes at the start of s, up to most, are in a set.
func span(s, set string, most int) (n int) {
	for n < min(len(s), most) && in(set, s[n]) {
		n++
	}
	return n
}

// replaceFirst returns the stand-in for an address at the start of s, and that address's length.
func (m *Mapper) replaceFirst(s string) (text string, n int) {
	ip, n := leadingIPv6(s)
	if n == 0 {
		const macLength = len("00:00:00:00:00:00")
		if span(s, hexDigits+":-", macLength) == macLength {
			if mac, err := net.ParseMAC(s[:macLength]); err == nil {
				standIn := m.MAC([6]byte(mac))
				return net.HardwareAddr(standIn[:]).String(), macLength
			}
		}
		if ip, n = leadingIPv4(s); n == 0 {
			return "", 0
		}
	}
	if rest, ok := strings.CutPrefix(s[n:], "/"); ok {
		width := span(rest, digits, 4)
		if bits, err := strconv.Atoi(rest[:width]); err == nil && bits <= ip.BitLen() {
			return m.Prefix(netip.PrefixFrom(ip, bits)).String(), n + 1 + width
		}
	}
	return m.Addr(ip).String(), n
}

func leadingIPv6(s string) (netip.Addr, int) {
	const longest = len("ffff:ffff:ffff:ffff:ffff:ffff:255.255.255.255")
	for n := span(s, hexDigits+":.", longest); n > len("::") && strings.Count(s[:n], ":") > 1; n-- {
		if ip, err := netip.ParseAddr(s[:n]); err == nil && ip.Is6() {
			return ip, n
		}
	}
	return netip.Addr{}, 0
}

// leadingIPv4 takes leading zeros too, which netip refuses.
func leadingIPv4(s string) (netip.Addr, int) {
	var ip [4]byte
	var n int
	var dot byte
	for i := range ip {
		if i > 0 {
			if n == len(s) || !in("._-", s[n]) || i > 1 && s[n] != dot {
				return netip.Addr{}, 0
			}
			dot = s[n]
			n++
		}
		width, value := span(s[n:], digits, 4), 0
		for _, digit := range s[n : n+width] {
			value = 10*value + int(digit-'0')
		}
		if width == 0 || width > 3 || value > 255 {
			return netip.Addr{}, 0
		}
		ip[i], n = byte(value), n+width
	}
	return netip.AddrFrom4(ip), n
}
