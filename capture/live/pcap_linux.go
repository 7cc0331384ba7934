package live

import (
	"weir/capture"
	"weir/capture/pcap"
	"weir/internal/libpcap"
)

// A pcapRing is libpcap's ring, which it copies out as small pcap files.
type pcapRing struct {
	handle  *libpcap.Handle
	records []capture.Record
}

func (s *Source) openPcap(d *device) ([]ring, error) {
	handle, err := libpcap.Open(d.name, s.options.Snaplen, int(s.options.Ring), retire)
	if err != nil {
		return nil, err
	}
	return []ring{&pcapRing{handle: handle}}, nil
}

func (r *pcapRing) read(now int64) ([]capture.Record, int64, error) {
	file, err := r.handle.Read(run)
	if r.records = r.records[:0]; err == nil {
		r.records, err = pcap.Parse(file, r.records)
	}
	if len(r.records) > 0 { // more may be waiting
		return r.records, 0, err
	}
	return r.records, now - int64(pcapLag), err
}

func (r *pcapRing) drops() int64 { return r.handle.Drops() }

func (r *pcapRing) close() { r.handle.Close() }
