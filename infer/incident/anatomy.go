package incident

import (
	"math"
	"slices"

	"weir/features/window"
)

const (
	kinds = int(window.Size)
	// minor is the share of an attack under which a vector is not named.
	minor = 0.1

	amplification                       = "_amplification"
	ackFlood, flagFlood, slowExhaustion = "ack_flood", "flag_flood", "slow_exhaustion"
)

var (
	kindVectors = [kinds]string{
		window.SYN: "syn_flood", window.SYNACK: "synack_reflection", window.BareACK: ackFlood, window.TCPData: ackFlood,
		window.FIN: flagFlood, window.RST: "rst_flood", window.OddFlags: flagFlood, window.UDP: "udp_flood",
		window.Reflected: "udp_flood", window.DNSQuery: "dns_query_flood", window.DNSResponse: "dns_amplification",
		window.ICMPEcho: "icmp_flood", window.ICMPOther: "icmp_flood", window.Fragment: "fragment_flood",
		window.GRE: "gre_flood", window.OtherProtocol: "protocol_flood",
	}
	// talk holds the kinds that whole TCP connections are made of.
	talk = []window.Counter{window.SYN, window.BareACK, window.TCPData, window.FIN, window.RST}
)

// An anatomy says which of a target's packets an attack is made of.
type anatomy struct {
	loose [kinds]float64 // packets that belong to no conversation
	whole [kinds]float64 // packets of the attack's TCP connections
	slow  bool           // those connections are held and nearly idle
	mute  bool           // or they carry no request
	faint bool           // nothing stands out from the usual traffic
}

// excess is each counter's sum above the usual.
type excess [len(window.Sums{})]float64

// excessOf leaves out what is under so many times a counter's usual swing.
func excessOf(sums *window.Sums, usual *rates, seconds, swings float64) (e excess) {
	for c, n := range sums {
		if e[c] = float64(n); usual != nil {
			expected := float64(usual[c]) * seconds
			if e[c] -= expected; e[c] < swings*(math.Sqrt(expected)+0.05*expected) {
				e[c] = 0
			}
		}
	}
	return e
}

func total(values []float64) (sum float64) {
	for _, v := range values {
		sum += v
	}
	return sum
}

// dissect finds the attack in so many steps' sums. Held is the target's connections in 10 s.
func dissect(sums *window.Sums, usual *rates, steps int64, held uint64) (a anatomy) {
	const plain, least = 3, 8 // swings, and packets
	seconds := float64(max(steps, 1)) / float64(second)
	e := excessOf(sums, usual, seconds, plain)
	// An attack may hide within the swing of its kind, and still show in its new connections.
	if found := total(e[:kinds]); found < max(least, e[window.Unanswered]/2) {
		a.faint = e[window.Unanswered] < least
		e = excessOf(sums, usual, seconds, 0)
	}
	a.findLoose(&e)
	a.findWhole(&e, seconds, float64(held), usual != nil && 2*e[window.Handshakes] > float64(sums[window.Handshakes]))
	if a.total() < 1 { // the model saw what these counts do not show
		copy(a.loose[:], e[:kinds])
	}
	a.dropMinor(seconds)
	return a
}

// findWhole decides whether the TCP connections in the excess are part of the attack, and how they behave.
// Doubled says that there are twice the usual handshakes.
func (a *anatomy) findWhole(e *excess, seconds, held float64, doubled bool) {
	handshakes, acks := e[window.Handshakes], e[window.BareACK]+e[window.TCPData]
	// Few packets on many connections, which are old or push a few bytes: they were opened before the capture.
	idle := held >= window.FloorConnections && acks <= held*seconds && handshakes < 0.05*held*seconds
	pushing := e[window.TCPData] > e[window.BareACK] && e[window.PayloadBytes] < 200*e[window.TCPData] && acks < 100*seconds
	if idle = idle && e[window.Closes] < 0.25*held; idle && (pushing || e[window.OldConnections10] > 0.3*e[window.Connections10]) {
		a.loose[window.BareACK], a.loose[window.TCPData] = 0, 0
	}
	loose, looseTalk, talking := total(a.loose[:]), 0.0, 0.0
	for _, k := range talk {
		looseTalk, talking = looseTalk+a.loose[k], talking+e[k]-a.loose[k]
	}
	// A server's own visitors swing, and without a baseline are all excess. Beside
	// loose packets they count only with more against them.
	alone := loose < max(0.1*talking, 5) && loose-looseTalk < 30*seconds && looseTalk < max(handshakes/2, 30*seconds)
	stalled := e[window.Stalled] >= max(10, 0.2*(e[window.Connections]-loose)) && (alone || e[window.Stalled] >= max(5*seconds, 0.1*loose))
	strays := min(loose, max(e[window.Unanswered]-handshakes, 0)) // the connections that loose packets make
	hoarded := e[window.Hoarded]-strays >= max(5, 0.5*(e[window.Connections10]-strays))
	busy := hoarded && e[window.Heard] >= max(100*seconds, 0.5*(e[window.Connections]-strays))
	switch {
	case stalled, busy, handshakes >= 5*seconds && (alone || hoarded || doubled && e[window.SameSize] >= e[window.Compared]/2):
	case !alone:
		return
	case !idle && e[window.Heard] < 0.2*e[window.Connections]: // a few busy connections that go nowhere
		a.loose[window.BareACK], a.loose[window.TCPData] = e[window.BareACK], e[window.TCPData]
	}
	for _, k := range talk {
		a.whole[k] = e[k] - a.loose[k]
	}
	a.slow = stalled && e[window.Closes] < 0.25*max(handshakes, held) || alone && idle
	a.mute = e[window.Requests] < 0.25*handshakes
}

// findLoose counts the packets that no conversation accounts for.
func (a *anatomy) findLoose(e *excess) {
	// A little is left unexplained in any traffic, by loss and by the edges of the steps.
	unexplained := func(all, explained float64) float64 {
		if all-explained < 0.3*all {
			return 0
		}
		return all - explained
	}
	loose := &a.loose
	loose[window.SYN] = unexplained(e[window.SYN], e[window.Handshakes])
	loose[window.SYNACK] = unexplained(e[window.SYNACK], e[window.Solicited])
	loose[window.RST] = unexplained(e[window.RST], e[window.Closes])
	loose[window.FIN] = unexplained(e[window.FIN], e[window.Closes])
	loose[window.OddFlags] = e[window.OddFlags]
	if acks := e[window.BareACK] + e[window.TCPData]; acks > 0 {
		stray := max(e[window.Midstream]-loose[window.RST]-loose[window.FIN]-loose[window.OddFlags], e[window.Erratic])
		part := unexplained(acks, max(acks-stray, 0)) / acks
		loose[window.BareACK], loose[window.TCPData] = part*e[window.BareACK], part*e[window.TCPData]
	}
	// What the target asked for is TCP as far as that goes.
	asked := total(e[window.Solicited:window.Bytes]) - total(e[:window.UDP])
	if rest := total(e[window.UDP:kinds]); rest > 0 {
		for k := int(window.UDP); k < kinds; k++ {
			loose[k] = e[k] * max(1-max(asked, 0)/rest, 0)
		}
	}
}

func (a *anatomy) total() float64 { return total(a.loose[:]) + total(a.whole[:]) }

// unnatural counts the loose packets of kinds that peacetime has few of.
func (a *anatomy) unnatural() float64 {
	return total(a.loose[:window.UDP]) + a.loose[window.Reflected] + total(a.loose[window.ICMPEcho:window.GRE])
}

func (a *anatomy) dropMinor(seconds float64) {
	const noise = 25 // packets a second, as of the scans that any address gets
	least := max(minor/2*a.total(), min(noise*seconds, a.largest()/2))
	if total(a.whole[:]) < least && !a.slow { // a slow attack does its harm with few packets
		a.whole = [kinds]float64{}
	}
	for k, n := range a.loose {
		if n >= least {
			continue
		}
		if a.loose[k] = 0; a.whole[window.BareACK] > 0 && slices.Contains(talk, window.Counter(k)) {
			a.whole[k] += n // such as the resets that end the attack's connections
		}
	}
}

func (a *anatomy) of(kind window.Counter) float64 { return a.loose[kind] + a.whole[kind] }

// largest returns the packets of the attack's commonest kind.
func (a *anatomy) largest() float64 { return max(slices.Max(a.loose[:]), slices.Max(a.whole[:])) }

// lead returns the attack's commonest kind of packet. All whole connections count as one.
func (a *anatomy) lead() window.Counter {
	if most := slices.Max(a.loose[:]); most >= total(a.whole[:]) {
		return window.Counter(slices.Index(a.loose[:], most))
	}
	return window.TCPData
}
