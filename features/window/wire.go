package window

import (
	"encoding/binary"
	"errors"
	"slices"
	"unsafe"
)

// A summary's lists hold no pointers, so they travel as they lie in memory,
// which is twenty times as fast as field by field. Layout is what both ends must
// agree on: it differs with the byte order and the size of any entry.
const layout = uint64(unsafe.Sizeof(Host{})) | uint64(unsafe.Sizeof(HostTag{}))<<16 | uint64(unsafe.Sizeof(Sample{}))<<32

var errSummary = errors.New("a summary is damaged, or comes from another kind of machine or build")

// Append adds the summary's lists to b. Step and Last are left to the caller.
func (s *Summary) Append(b []byte) []byte {
	b = binary.NativeEndian.AppendUint64(b, layout)
	return appendList(appendList(appendList(appendList(b, s.Hosts), s.Counts), s.Tags), s.Samples)
}

// Parse copies what Append wrote into s, whose memory it reuses.
func (s *Summary) Parse(b []byte) error {
	if len(b) < 8 || binary.NativeEndian.Uint64(b) != layout {
		return errSummary
	}
	b = b[8:]
	sound := parseList(&b, &s.Hosts) && parseList(&b, &s.Counts) && parseList(&b, &s.Tags) && parseList(&b, &s.Samples) && len(b) == 0
	end := uint32(0)
	for i := range s.Hosts {
		sound, end = sound && s.Hosts[i].End >= end, s.Hosts[i].End
	}
	if !sound || int(end) != len(s.Counts) || slices.ContainsFunc(s.Tags, func(t HostTag) bool { return int(t.Host) >= len(s.Hosts) }) {
		return errSummary
	}
	return nil
}

func bytesOf[T any](list []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(list))), len(list)*int(unsafe.Sizeof(list[0])))
}

func appendList[T any](b []byte, list []T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(list))), bytesOf(list)...)
}

func parseList[T any](b *[]byte, list *[]T) bool {
	n, at := binary.Uvarint(*b)
	if at <= 0 || n > uint64(len(*b)-at)/uint64(unsafe.Sizeof((*list)[0])) {
		return false
	}
	*list = slices.Grow(reuse(*list, int(n)), int(n))[:n]
	*b = (*b)[at+copy(bytesOf(*list), (*b)[at:]):]
	return true
}
