package topic

// Lost tells readers that n more packets were dropped before the probe got them.
// While the broker is away, each call takes up to half a megabyte of the buffer.
func (p *Probe) Lost(n int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.backlog.drops += n
}
