package alert_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"weir/infer/alert"
)

func sample(t testing.TB) string {
	text, err := os.ReadFile("testdata/v1.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// rewrite reads alerts and writes them again.
func rewrite(text string) (lines string, err error) {
	err = alert.Scan(strings.NewReader(text), func(text []byte) error {
		a, err := alert.Parse(text)
		if err == nil {
			text, err = alert.JSON(a)
			lines += string(text) + "\n"
		}
		return err
	})
	return lines, err
}

func TestAlertsReadBackHoweverTheyWereSaved(t *testing.T) {
	want := sample(t)
	var indented bytes.Buffer
	for line := range strings.Lines(want) {
		_ = json.Indent(&indented, []byte(line), "", "  ")
	}
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(want, "\n", "\r\n"))
	for name, text := range map[string]string{
		"as written": want, "UTF-16": wide, "by jq": indented.String(), "loose": "\ufeff\n" + strings.Replace(want, "\n", " \n\n", 1),
		"an array":       "[" + strings.Replace(want, "\n", ",", 1) + "]",
		"two arrays":     "[" + strings.Replace(want, "\n", "]\n[", 1) + "]",
		"with a summary": want + `{"packets":{"read":1},"alerts":2}`,
	} {
		if got, err := rewrite(text); err != nil || got != want {
			t.Errorf("%s: %v, %s", name, err, got)
		}
	}
}

func TestWhatIsNoAlertIsRefused(t *testing.T) {
	first, _, _ := strings.Cut(sample(t), "\n")
	for _, text := range []string{"CEF:0|Weir", `{"id":"a"}`, first[:99], "[" + first, "[" + first + "] x"} {
		if _, err := rewrite(text); err == nil {
			t.Errorf("%q is read", text)
		}
	}
	if _, err := rewrite(`{"version":2,"time":5}`); !errors.Is(err, alert.ErrNewer) {
		t.Error(err)
	}
}

func FuzzScan(f *testing.F) {
	f.Add(sample(f))
	f.Add("[{}]\n[")
	f.Fuzz(func(t *testing.T, text string) {
		if once, err := rewrite(text); err == nil {
			if twice, err := rewrite(once); err != nil || twice != once {
				t.Errorf("%s becomes %s: %v", once, twice, err)
			}
		}
	})
}
