package report

import (
	"strings"
	"testing"
)

func render(t *testing.T, p *Page) string {
	t.Helper()
	var out strings.Builder
	if err := p.Write(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func pageOf(text string) *Page {
	return &Page{Title: text, Subtitle: text, Facts: []Fact{{text, text}}, Sections: []Section{{
		Title: text, Status: Found, Text: []string{text},
		Tables: []Table{{Caption: text, Headings: []string{text, "rows"}, Rows: [][]string{{text, "12"}}}},
		Plots: []Plot{
			Bars{Title: text, Labels: []string{text, "b"}, Values: []float64{12345, 700}},
			Lines{Title: text, X: Axis{Title: text}, Y: Axis{Title: text}, Series: []Series{
				{Name: text, X: []float64{0, 0.1, 1}, Y: []float64{0, 0.9, 1}, Dots: true},
				{X: []float64{0, 1}, Y: []float64{0, 1}, Reference: true},
			}},
		},
	}}}
}

func TestUsersTextStaysText(t *testing.T) {
	page := render(t, pageOf(`</text><script>x</script>`))
	if strings.Contains(page, "<script") || !strings.Contains(page, "&lt;script&gt;") {
		t.Error("the text was not escaped")
	}
	if n := strings.Count(page, "<svg"); n != 2 {
		t.Errorf("%d plots, want 2", n)
	}
}

func TestPlotsOfLittleData(t *testing.T) {
	page := render(t, &Page{Sections: []Section{{Plots: []Plot{
		Bars{}, Lines{}, Lines{Series: []Series{{Name: "empty"}}},
		Bars{Labels: []string{"a"}, Values: []float64{0}},
		Lines{Series: []Series{{X: []float64{3}, Y: []float64{0}}}},
	}}}})
	if n := strings.Count(page, "<svg"); n != 2 || strings.Contains(page, "NaN") {
		t.Errorf("%d plots, want the 2 that have data, without NaN", n)
	}
}

func TestNumber(t *testing.T) {
	for x, want := range map[float64]string{0: "0", 0.1 + 0.2: "0.3", 0.99949: "0.999", 950: "950", 1234: "1.23k", 999999: "1M", -3e7: "-30M"} {
		if got := Number(x); got != want {
			t.Errorf("Number(%v) = %q, want %q", x, got, want)
		}
	}
}
