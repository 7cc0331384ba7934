package packet

import (
	"crypto/sha1"
	"encoding/base64"
)

// AppendCommunityID appends the tuple's Community ID, version 1 with seed 0.
func (t Tuple) AppendCommunityID(dst []byte) []byte {
	oneWay := false
	if t.IsICMP() {
		_, paired := icmpPartner(t.Protocol, uint8(t.SrcPort))
		oneWay = !paired
	}
	if !oneWay && (t.Dst.Less(t.Src) || t.Dst == t.Src && t.DstPort < t.SrcPort) {
		t = t.Reverse()
	}
	b := make([]byte, 2, 40) // the seed
	if t.Src.Is4() && t.Dst.Is4() {
		b = be.AppendUint64(b, t.Src.Lo<<32|t.Dst.Lo&0xffffffff)
	} else {
		b = be.AppendUint64(be.AppendUint64(b, t.Src.Hi), t.Src.Lo)
		b = be.AppendUint64(be.AppendUint64(b, t.Dst.Hi), t.Dst.Lo)
	}
	b = append(b, t.Protocol, 0)
	if t.HasPorts() || t.IsICMP() {
		b = be.AppendUint16(be.AppendUint16(b, t.SrcPort), t.DstPort)
	}
	sum := sha1.Sum(b)
	return base64.StdEncoding.AppendEncode(append(dst, "1:"...), sum[:])
}
