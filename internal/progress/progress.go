// Package progress shows long work on a terminal, and nothing anywhere else.
package progress

import (
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

const refresh = 200 * time.Millisecond

// IsTerminal reports whether a person is watching w.
func IsTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// Watch draws a bar on w from what poll returns, until stop is called. A total
// of 0 means that it is unknown. Poll runs on another goroutine. Work that ends
// before the first refresh draws nothing.
func Watch(w io.Writer, what string, poll func() (done, total int64)) (stop func()) {
	if !IsTerminal(w) {
		return func() {}
	}
	quit, gone := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(gone)
		ticker := time.NewTicker(refresh)
		defer ticker.Stop()
		var bar *progressbar.ProgressBar
		for {
			select {
			case <-quit:
				if bar != nil {
					_ = bar.Clear()
				}
				return
			case <-ticker.C:
			}
			done, total := poll()
			if bar == nil {
				bar = newBar(w, what, total)
			}
			if total > 0 {
				done = min(done, total-1) // a full bar would stop drawing and not be cleared
			}
			_ = bar.Set64(done)
		}
	}()
	return func() {
		close(quit)
		<-gone
	}
}

func newBar(w io.Writer, what string, total int64) *progressbar.ProgressBar {
	options := []progressbar.Option{
		progressbar.OptionSetWriter(w), progressbar.OptionSetDescription(what),
		progressbar.OptionSetWidth(30), progressbar.OptionSetSpinnerChangeInterval(0),
	}
	if total == 0 {
		total, options = -1, append(options, progressbar.OptionShowCount())
	}
	return progressbar.NewOptions64(total, options...)
}
