package format_test

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"weir/infer/alert"
	"weir/infer/format"
	"weir/internal/testenv"
)

func spell(t interface{ Fatal(...any) }, f format.Format, a *alert.Alert) string {
	text, err := f.Spell(a)
	if err != nil || !strings.HasPrefix(string(text), f.Opening) {
		t.Fatal(string(text), err)
	}
	return string(text)
}

func leefPairs(line string) (keys []string, values map[string]string) {
	values = map[string]string{}
	for pair := range strings.SplitSeq(strings.Split(line, "|")[6], "^") {
		key, value, _ := strings.Cut(pair, "=")
		keys = append(keys, key)
		values[key], _ = url.PathUnescape(value)
	}
	return keys, values
}

var cefKey = regexp.MustCompile(`[ |]\w+=`)

func TestNamesStayText(t *testing.T) {
	names := rapid.OneOf(rapid.StringOfN(rapid.RuneFrom([]rune("|=\"'\\^%\n\r\t\x00\x1b\u2028 aé")), 1, 150, -1), rapid.StringN(1, -1, -1))
	named := func(name string) *alert.Alert {
		a := alert.Sample(name)
		a.Group, a.Vectors = name, []string{name}
		return a
	}
	testenv.Check(t, func(t *rapid.T) {
		name := names.Draw(t, "name")
		a, plain := named(name), named("x")
		for _, f := range format.All {
			line := spell(t, f, a)
			if !utf8.ValidString(line) || strings.ContainsFunc(line, func(r rune) bool { return r < ' ' || unicode.Is(unicode.Zl, r) }) {
				t.Fatalf("%q is not one line of text", line)
			}
			var doc struct {
				Group          string
				Weir, Unmapped struct{ Group string }
			}
			if f.IsJSON() && (json.Unmarshal([]byte(line), &doc) != nil || doc.Group+doc.Weir.Group+doc.Unmapped.Group != name) {
				t.Fatal(line)
			}
		}
		if line := spell(t, format.CEF, a); !slices.Equal(cefKey.FindAllString(line, -1), cefKey.FindAllString(spell(t, format.CEF, plain), -1)) {
			t.Fatalf("a name changed the keys of %s", line)
		}
		keys, values := leefPairs(spell(t, format.LEEF, a))
		if usual, _ := leefPairs(spell(t, format.LEEF, plain)); !slices.Equal(keys, usual) || values["sensor"] != name || values["group"] != name {
			t.Fatal(values)
		}
	})
}

func TestOnlyAHostIsADestination(t *testing.T) {
	for target, want := range map[string][2]string{
		"192.0.2.1/32": {"192.0.2.1", "192.0.2.1"}, "2001:db8::1/128": {"2001:db8::1", "2001:db8::1"},
		"192.0.2.0/24": {"", "192.0.2.0/24"}, "2001:db8::/48": {"", "2001:db8::/48"},
	} {
		a := alert.Sample("edge")
		a.Target.Prefix = netip.MustParsePrefix(target)
		if _, values := leefPairs(spell(t, format.LEEF, a)); [2]string{values["dst"], values["target"]} != want {
			t.Errorf("%s gives %v", target, values)
		}
	}
}

func TestEachJSONFormatReadsBack(t *testing.T) {
	a := alert.Sample("edge")
	want := spell(t, format.JSON, a)
	for _, text := range []string{want, spell(t, format.ECS, a), spell(t, format.OCSF, a), `{"_id":"a","_source":` + spell(t, format.ECS, a) + "}"} {
		if got, err := format.Parse([]byte(text)); err != nil || spell(t, format.JSON, got) != want {
			t.Errorf("%s: %v", text, err)
		}
	}
	if _, err := format.Parse([]byte(spell(t, format.CEF, a))); err == nil {
		t.Error("CEF is read")
	}
}

func TestEachFormatTellsARuleThatIsAddedFromOneThatIsRemoved(t *testing.T) {
	acted := func(change alert.Change, dry bool) *alert.Alert {
		a := alert.Sample("edge")
		a.Test, a.Event = false, alert.Acted
		a.Action = &alert.Action{Change: change, Rule: "r1", Effect: alert.Drop, Tcpdump: "udp", Reason: "why", DryRun: dry}
		return a
	}
	added, removed, dry := acted(alert.Added, false), acted(alert.Removed, false), acted(alert.Added, true)
	for name, mark := range map[string]string{"ecs": `"denied"`, "ocsf": "add drop of", "cef": "act=add-drop", "leef": "^action=add-drop^"} {
		f, _ := format.Named(name)
		if !strings.Contains(spell(t, f, added), mark) || strings.Contains(spell(t, f, removed)+spell(t, f, dry), mark) {
			t.Errorf("%s is not the mark of %s alone", mark, spell(t, f, added))
		}
	}
}

func Example() {
	a, _ := alert.Parse([]byte(`{"id":"7f","event_id":"7f-0","event":"start","time":"2026-01-01T12:00:00Z","target":"192.0.2.0/24",
		"verdict":"flash_crowd","severity":"info","sensor":"edge"}`))
	text, _ := format.LEEF.Spell(a)
	_, event, _ := strings.Cut(string(text), "|flash")
	fmt.Println("flash" + event)
	// Output: flash-crowd-start|^|eventId=7f-0^devTime=1767268800000^sev=1^sensor=edge^cat=flash_crowd^target=192.0.2.0/24^incident=7f
}
