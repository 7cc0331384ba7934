package feedback_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"weir/capture/match"
	"weir/capture/packet"
	"weir/infer/alert"
	"weir/infer/feedback"
)

func ended(id, target string, verdict alert.Verdict, from, to int64) *alert.Alert {
	a := &alert.Alert{ID: id, Event: alert.End, Verdict: verdict, FirstSeen: time.Unix(from, 0), LastSeen: time.Unix(to, 0), Time: time.Unix(to+32, 0)}
	_ = a.Target.UnmarshalText([]byte(target))
	return a
}

func TestRules(t *testing.T) {
	udp := match.Protocols{packet.UDP}
	reflected, merged := ended("a", "10.0.0.0/28", alert.DDoS, 10, 20), ended("m", "10.0.0.1", alert.DDoS, 9, 11)
	reflected.Fingerprint = &alert.Fingerprint{Match: match.Match{Protocols: udp, Fragment: match.LaterFragment}}
	reflected.OtherFingerprints = []alert.Fingerprint{{Match: match.Match{Protocols: udp, SrcPorts: match.Only(53), Lengths: match.Only(1500)}}}
	merged.MergedInto = "a"
	early := ended("a", "10.0.0.2", alert.DDoS, 10, 11)
	early.Event, early.Time = alert.Start, early.LastSeen
	alerts := []*alert.Alert{
		reflected, early, merged, alert.Sample("edge"), alert.NewHeartbeat("edge", time.Minute),
		ended("b", "10.0.0.0/24", alert.DDoS, 15, 40), ended("c", "10.0.0.77", alert.DDoS, 30, 50), ended("d", "2001:db8::1", alert.FlashCrowd, 60, 70),
	}
	const attack = "ddos 9-11 10.0.0.1/32  [], ddos 10-20 10.0.0.0/28 udp [53], "
	for command, want := range map[string]string{
		"A-0/":    attack + "unknown",
		"a/b":     attack + "unknown 10-20 10.0.0.0/28  [], unknown 30-50 10.0.0.77/32  [], benign 15-40 10.0.0.0/24  [], unknown",
		"d/all":   "benign 9-11 10.0.0.1/32  [], benign 10-20 10.0.0.0/28  [], benign 15-40 10.0.0.0/24  [], benign 30-50 10.0.0.77/32  [], flash_crowd 60-70 2001:db8::1/128  [], unknown",
		"/d":      "no incident gives a rule",
		"e/":      `has the id "e"`,
		"a/a":     "both confirmed and rejected",
		"all/all": "only one",
	} {
		var review feedback.Review
		for _, a := range alerts {
			review.Add(a)
		}
		confirm, reject, _ := strings.Cut(command, "/")
		err := review.Judge(strings.Fields(confirm), strings.Fields(reject))
		var got string
		if err == nil {
			rules, _, rulesErr := review.Rules()
			for _, r := range rules {
				if got += r.Label; r.Timed() {
					got += fmt.Sprintf(" %d-%d %v %v %v, ", r.Start.Unix(), r.End.Unix(), r.Dst[0], r.Protocols, r.SrcPorts)
				}
			}
			err = rulesErr
		}
		if err != nil && !strings.Contains(err.Error(), want) || err == nil && got != want {
			t.Errorf("%s gives %s, %v", command, got, err)
		}
	}
}

func TestAnUnknownVerdictGivesNoLabel(t *testing.T) {
	var review feedback.Review
	review.Add(ended("a", "10.0.0.1", "DDoS", 10, 20))
	err := review.Judge([]string{feedback.All}, nil)
	if _, _, rulesErr := review.Rules(); err != nil || rulesErr == nil || !strings.Contains(rulesErr.Error(), `verdict "DDoS"`) {
		t.Error(err, rulesErr)
	}
}
