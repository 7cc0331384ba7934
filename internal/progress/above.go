package progress

import "io"

// Above returns a writer of whole lines to a terminal on which a bar may stand.
// Each write wipes the bar, which its next refresh draws again underneath.
func Above(terminal io.Writer) io.Writer { return above{terminal} }

type above struct{ io.Writer }

func (a above) Write(lines []byte) (int, error) {
	const wipe = "\r\x1b[K"
	n, err := a.Writer.Write(append([]byte(wipe), lines...))
	return max(n-len(wipe), 0), err
}
