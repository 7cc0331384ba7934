package anonymize

import (
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"weir/internal/testenv"
)

// The key of the sample that comes with Crypto-PAn.
var sampleKey = [KeySize]byte{
	21, 34, 23, 141, 51, 164, 207, 128, 19, 10, 91, 22, 73, 144, 125, 16, 216, 152, 143, 131, 121, 121, 101, 39, 98, 87, 76, 45, 42, 132, 34, 2,
}

func TestPublishedSample(t *testing.T) {
	m := New(sampleKey)
	for from, want := range map[string]string{
		"128.11.68.132": "135.242.180.132", "129.118.74.4": "134.136.186.123", "130.132.252.244": "133.68.164.234",
		"141.223.7.43": "141.167.8.160", "192.102.249.13": "252.138.62.131",
		"::1": "78ff:f001:9fc0:20df:8380:b1f1:704:ed", "2001:db8::1": "4401:2bc:603f:d91d:27f:ff8e:e6f1:dc1e",
	} {
		if got := m.Addr(netip.MustParseAddr(from)).String(); got != want {
			t.Errorf("%s became %s, want %s", from, got, want)
		}
	}
}

func TestPrefixesAreKept(t *testing.T) {
	m := New(sampleKey)
	testenv.Check(t, func(t *rapid.T) {
		size := rapid.SampledFrom([]int{4, 16}).Draw(t, "size")
		raw, bit := rapid.SliceOfN(rapid.Byte(), size, size).Draw(t, "address"), rapid.IntRange(0, 8*size-1).Draw(t, "bit")
		a, _ := netip.AddrFromSlice(raw)
		raw[bit/8] ^= 0x80 >> (bit % 8)
		b, _ := netip.AddrFromSlice(raw)
		if a.Is4In6() || b.Is4In6() {
			t.Skip("these count as IPv4")
		}
		if !m.Prefix(netip.PrefixFrom(a, bit)).Contains(m.Addr(b)) || m.Prefix(netip.PrefixFrom(a, bit+1)).Contains(m.Addr(b)) {
			t.Fatalf("%v and %v share %d bits, and %v and %v do not", a, b, bit, m.Addr(a), m.Addr(b))
		}
	})
}

func TestText(t *testing.T) {
	m := New(sampleKey)
	for from, want := range map[string]string{
		"syn to 128.11.68.132:80.":         "syn to 135.242.180.132:80.",
		"host128_11_68_132-2017.pcap":      "host135.242.180.132-2017.pcap",
		"2017-128-011-068-132":             "2017-135.242.180.132",
		"128.11.68.0/24,129.118.74.4":      "135.242.180.0/24,134.136.186.123",
		"128.11.68.132-129.118.74.4":       "135.242.180.132-134.136.186.123",
		"victim:2001:DB8::1.":              "victim:4401:2bc:603f:d91d:27f:ff8e:e6f1:dc1e.",
		"[2001:db8::]/x 2001:db8::/32":     "[" + m.Addr(netip.MustParseAddr("2001:db8::")).String() + "]/x 4401:2bc::/32",
		"12:47:00 on 2017-07-05, v1.2.3 a": "12:47:00 on 2017-07-05, v1.2.3 a",
	} {
		if got := m.Text(from); got != want {
			t.Errorf("%q became %q, want %q", from, got, want)
		}
	}
	if got := m.Text("from 00:1B:21:3c:4d:5e"); strings.Contains(strings.ToLower(got), "1b:21") || len(got) != 22 {
		t.Errorf("a MAC address became %q", got)
	}
}

func FuzzText(f *testing.F) {
	f.Add("rule::1/300 1.2.3.4", "00-00-00-00-00-00")
	m := New(sampleKey)
	f.Fuzz(func(t *testing.T, before, after string) {
		if got := m.Text(before + " 128.11.68.132 " + after); !strings.Contains(got, " 135.242.180.132 ") {
			t.Errorf("got %q", got)
		}
	})
}

func TestMACKeepsOnlyItsKind(t *testing.T) {
	m := New(sampleKey)
	a, b, group := m.MAC([6]byte{0, 0x1b, 0x21, 0, 0, 1}), m.MAC([6]byte{0, 0x1b, 0x21, 0, 0, 2}), m.MAC([6]byte{1, 0, 0x5e, 0, 0, 1})
	if [3]byte(a[:]) == [3]byte(b[:]) || a[0]&3 != 2 || group[0]&3 != 3 {
		t.Errorf("got %x, %x and %x", a, b, group)
	}
}

func TestKeyAsPeopleSaveIt(t *testing.T) {
	text := hex.EncodeToString(sampleKey[:])
	path := filepath.Join(t.TempDir(), "key")
	load := func(content string) (*Mapper, error) {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return Load(path)
	}
	utf16 := "\xff\xfe" + strings.Join(strings.Split(text+"\r\n", ""), "\x00") + "\x00"
	for _, content := range []string{string(sampleKey[:]), text + "\n", "\ufeff " + strings.ToUpper(text) + "\r\n", utf16} {
		if m, err := load(content); err != nil || m.key != sampleKey {
			t.Errorf("%q gives another key, or %v", content, err)
		}
	}
	for _, content := range []string{"", "hunter2\n", strings.Repeat("x", 5000)} {
		if _, err := load(content); err == nil || !strings.HasPrefix(err.Error(), path) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("a key of %d bytes: %v", len(content), err)
		}
	}
	t.Setenv(KeyVariable, text)
	if m, err := Load(""); err != nil || m.key != sampleKey {
		t.Errorf("the variable gives another key, or %v", err)
	}
}

func BenchmarkAddr(b *testing.B) {
	m := New(sampleKey)
	b.Run("forged IPv4", func(b *testing.B) {
		for b.Loop() {
			n := rand.Uint32()
			m.Addr(netip.AddrFrom4([4]byte{byte(n), byte(n >> 8), byte(n >> 16), byte(n >> 24)}))
		}
	})
	b.Run("forged IPv6", func(b *testing.B) {
		for b.Loop() {
			n := rand.Uint32()
			m.Addr(netip.AddrFrom16([16]byte{0x20, 1, 0xd, 0xb8, byte(n), byte(n >> 8), byte(n >> 16), byte(n >> 24)}))
		}
	})
}

func ExampleMapper_Addr() {
	key, _ := ParseKey([]byte("1522178d33a4cf80130a5b1649907d10d8988f837979652762574c2d2a842202"))
	fmt.Println(New(key).Addr(netip.MustParseAddr("128.11.68.132")))
	// Output: 135.242.180.132
}
