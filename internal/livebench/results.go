// Package livebench measures live capture and mitigation on each back end, beside
// FastNetMon and tcpdump, in network namespaces of its own.
package livebench

import "time"

// The parts of the benchmark.
const Phases, Loads, Ceiling = "phases", "loads", "ceiling"

// The peers, and the absence of any sensor, against which the kernel's time is taken.
const fastNetMon, tcpdump, nothing = "fastnetmon", "tcpdump", "none"

// Options say what is measured.
type Options struct {
	Out        string        `json:"-"`
	Parts      []string      `json:"parts"`
	Backends   []string      `json:"backends"`
	Peers      []string      `json:"peers"`
	Only       []string      `json:"only,omitempty"` // phases whose names contain one of these
	Loads      []string      `json:"loads"`          // the simulator's, or pcap files
	Phase      time.Duration `json:"phase_ns"`
	Load       time.Duration `json:"load_ns"`
	AttackRate float64       `json:"attack_pps"`
	LoadRate   float64       `json:"load_pps"`
	Variant    int           `json:"first_variant"` // from 1
	Repeats    int           `json:"repeats"`
}

// Results are what results.json holds.
type Results struct {
	Version int       `json:"version"`
	Machine string    `json:"machine"`
	Options Options   `json:"options"`
	Phases  []Outcome `json:"phases"`
	Loads   []Cost    `json:"loads"`
	// Disagreements are the phases in which back ends differ in their verdict, or in whether they act.
	Disagreements []string `json:"disagreements"`
}

// Usage is what a sensor's process took.
type Usage struct {
	CPU      float64 `json:"cpu_percent"` // of a core, in user and system time
	Switches float64 `json:"context_switches_per_second"`
	Memory   float64 `json:"memory_mb"`       // resident at the end, with its rings
	Drops    *int64  `json:"dropped_packets"` // by the kernel, unseen; nil if the sensor does not tell
}

// An Outcome is one sensor's in one phase.
type Outcome struct {
	Phase   string   `json:"phase"`
	Variant string   `json:"variant"`
	Repeat  int      `json:"repeat"`
	Sensor  string   `json:"sensor"`
	Verdict string   `json:"verdict"`
	Vectors []string `json:"vectors,omitempty"`
	Actions []string `json:"actions"`
	Strays  []string `json:"other_targets,omitempty"` // that were called attacked, and were not
	Rate    float64  `json:"packets_per_second"`      // in both directions
	Mbits   float64  `json:"mbit_per_second"`
	Usage

	// These are the same for sensors that ran side by side.
	Requests int64 `json:"requests"`
	Served   int64 `json:"served"`
	Attack   int64 `json:"attack_sent"`   // packets of a flood, or requests of bots
	Reached  int64 `json:"attack_passed"` // the packets that reached the server, or the requests that it served

	Latency *Latency `json:"latency_ms,omitempty"`
}

// A Latency is the way from an attack's first packet to a rule in force, in milliseconds.
type Latency struct {
	Detect  float64 `json:"first_packet_to_step_end"`
	Decide  float64 `json:"step_end_to_decision"` // the ring's wait, features, model and fingerprint
	Install float64 `json:"decision_to_rule"`
	Total   float64 `json:"total"` // for FastNetMon, until its script runs
}

// A Cost is one sensor's under one load.
type Cost struct {
	Load    string  `json:"load"`
	Asked   float64 `json:"asked_pps"` // 0 for as fast as two cores send
	Repeat  int     `json:"repeat"`
	Sensor  string  `json:"sensor"`
	Packets int64   `json:"packets"`
	Rate    float64 `json:"packets_per_second"`
	Usage
	// Kernel is what the sensor adds to the kernel's time for each packet, in percent of a core.
	Kernel float64 `json:"kernel_cpu_percent"`
}
