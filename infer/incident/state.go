package incident

import (
	"cmp"
	"encoding/gob"
	"net/netip"
)

// Save writes the open incidents, between two steps. The judge saves its own state.
func (w *Windows) Save(enc *gob.Encoder) error {
	return cmp.Or(enc.Encode(w.now), w.attacks.save(enc), w.crowds.save(enc))
}

// Restore reads what Save wrote into a new tracker of the same model.
func (w *Windows) Restore(dec *gob.Decoder) error {
	return cmp.Or(dec.Decode(&w.now), w.attacks.restore(dec), w.crowds.restore(dec))
}

// Save writes the open incidents and the suspects. Readers save their own state.
func (f *Flows) Save(enc *gob.Encoder) error { return cmp.Or(enc.Encode(f.suspects), f.save(enc)) }

// Restore reads what Save wrote into a new tracker of the same model.
func (f *Flows) Restore(dec *gob.Decoder) error {
	f.suspects = map[netip.Addr]*charge{}
	return cmp.Or(dec.Decode(&f.suspects), f.restore(dec))
}

type savedBook struct {
	Open    []*incident
	Samples int
}

func (b *book) save(enc *gob.Encoder) error { return enc.Encode(savedBook{b.open, b.samples}) }

func (b *book) restore(dec *gob.Decoder) error {
	var saved savedBook
	err := dec.Decode(&saved)
	b.open, b.samples = saved.Open, saved.Samples
	return err
}

// Save writes the flows that are not due yet.
func (r *FlowReader) Save(enc *gob.Encoder) error {
	return enc.Encode(Delivery{Step: r.step, Dockets: r.dockets})
}

// Restore reads what Save wrote into a new reader.
func (r *FlowReader) Restore(dec *gob.Decoder) error {
	saved := Delivery{Dockets: r.dockets}
	err := dec.Decode(&saved)
	r.step = saved.Step
	for _, d := range r.dockets {
		r.flows.waiting.Add(d.weight())
	}
	return err
}
