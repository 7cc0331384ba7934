package incident

import (
	"cmp"
	"encoding/gob"
	"net/netip"
	"slices"
)

// Save writes the open incidents, between two steps. The judge saves its own state.
func (w *Windows) Save(enc *gob.Encoder) error {
	return cmp.Or(enc.Encode(w.now), w.attacks.save(enc), w.crowds.save(enc))
}

// Restore reads what Save wrote into a new tracker, which may have another model.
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
	Open             []*incident
	Samples          int
	Columns, Classes []string // of the model that found them
}

func (b *book) save(enc *gob.Encoder) error {
	return enc.Encode(savedBook{b.open, b.samples, b.Model.Card.Names(), b.Model.Card.Classes})
}

func (b *book) restore(dec *gob.Decoder) error {
	var saved savedBook
	err := dec.Decode(&saved)
	b.open, b.samples = saved.Open, saved.Samples
	if card := &b.Model.Card; !slices.Equal(saved.Columns, card.Names()) || !slices.Equal(saved.Classes, card.Classes) {
		for _, in := range b.open { // they go on, without the old model's reasons
			in.Best, in.Top, in.Classes = hit{}, hit{Score: in.Top.Score}, nil
		}
	}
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
