package flowspec

import (
	"net/netip"
	"testing"

	"weir/capture/match"
	"weir/infer/alert"
	"weir/infer/mitigate"
)

func TestCommandsKeepTheAllowlistAndSharedRoutes(t *testing.T) {
	rule := func(effect alert.Effect, protocol uint8) *mitigate.Rule {
		return &mitigate.Rule{
			Method: mitigate.FlowSpec, Effect: effect, Allowed: match.Host(netip.MustParseAddr("198.51.100.7")),
			Match: match.Match{Dst: match.Host(netip.MustParseAddr("192.0.2.10")), Protocols: match.Protocols{protocol}},
		}
	}
	const (
		allow    = " flow route { match { destination 192.0.2.10/32; source 198.51.100.7/32; } then { accept; } }\n"
		dropTCP  = " flow route { match { destination 192.0.2.10/32; protocol [ tcp ]; } then { discard; } }\n"
		dropUDP  = " flow route { match { destination 192.0.2.10/32; protocol [ udp ]; } then { discard; } }\n"
		limitUDP = " flow route { match { destination 192.0.2.10/32; protocol [ udp ]; } then { rate-limit 9600; } }\n"
	)
	var announced table
	for _, step := range []struct {
		rules []*mitigate.Rule
		want  string
	}{
		{[]*mitigate.Rule{rule(alert.Drop, 6), rule(alert.Drop, 17)}, "announce" + allow + "announce" + dropTCP + "announce" + dropUDP},
		{[]*mitigate.Rule{rule(alert.Drop, 17), rule(alert.Drop, 17)}, "withdraw" + dropTCP},
		{[]*mitigate.Rule{rule(alert.Limit, 17)}, "announce" + limitUDP},
		{nil, "withdraw" + limitUDP + "withdraw" + allow},
	} {
		next := tableOf(step.rules)
		if got := announced.commands(next); got != step.want {
			t.Errorf("got:\n%swant:\n%s", got, step.want)
		}
		announced = next
	}
}
