package bench

// Binary returns the path of the weir that is measured.
func (s *Setup) Binary() (string, error) { return s.weir() }
