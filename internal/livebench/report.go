package livebench

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"weir/internal/bench"
)

func isPeer(sensor string) bool { return sensor == fastNetMon || sensor == tcpdump }

// group returns the items with each key, in the order in which the keys first come.
func group[T any](items []T, key func(T) string) (groups [][]T) {
	for _, item := range items {
		if at := slices.IndexFunc(groups, func(g []T) bool { return key(g[0]) == key(item) }); at >= 0 {
			groups[at] = append(groups[at], item)
		} else {
			groups = append(groups, []T{item})
		}
	}
	return groups
}

func ours(outcomes []Outcome) []Outcome {
	return slices.DeleteFunc(slices.Clone(outcomes), func(o Outcome) bool { return isPeer(o.Sensor) })
}

func disagreements(outcomes []Outcome) []string {
	found := []string{}
	for _, same := range group(ours(outcomes), func(o Outcome) string { return fmt.Sprint(o.Phase, o.Repeat) }) {
		if len(group(same, func(o Outcome) string { return fmt.Sprint(o.Verdict, len(o.Actions) > 0) })) > 1 {
			found = append(found, fmt.Sprintf("%s (%s)", same[0].Phase, same[0].Variant))
		}
	}
	return found
}

// spread gives the median of the values that exist, and their range if they differ.
func spread[T any](items []T, digits int, value func(T) (float64, bool)) string {
	var values []float64
	for _, item := range items {
		if v, ok := value(item); ok {
			values = append(values, v)
		}
	}
	if len(values) == 0 {
		return "-"
	}
	text := func(v float64) string { return fmt.Sprintf("%.*f", digits, v) }
	if low, high := text(slices.Min(values)), text(slices.Max(values)); low != high {
		return fmt.Sprintf("%s (%s..%s)", text(bench.Median(values)), low, high)
	}
	return text(values[0])
}

const usageHeadings = "CPU %\tSWITCHES/S\tMEMORY MB\tKERNEL DROPS"

func usageCells[T any](items []T, usage func(T) Usage) string {
	return strings.Join([]string{
		spread(items, 1, func(t T) (float64, bool) { return usage(t).CPU, true }),
		spread(items, 0, func(t T) (float64, bool) { return usage(t).Switches, true }),
		spread(items, 0, func(t T) (float64, bool) { return usage(t).Memory, true }),
		spread(items, 0, func(t T) (float64, bool) {
			if drops := usage(t).Drops; drops != nil {
				return float64(*drops), true
			}
			return 0, false
		}),
	}, "\t")
}

func (r *Results) report() string {
	var b strings.Builder
	fmt.Fprintf(&b, "weir-bench live on %s. Repeats: %d. Figures are medians, with their range.\n", r.Machine, r.Options.Repeats)
	table := func(title, headings string, rows []string) {
		if len(rows) > 0 {
			w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
			fmt.Fprintf(w, "\n%s\n\n%s\n%s\n", title, headings, strings.Join(rows, "\n"))
			_ = w.Flush() // into memory
		}
	}
	var verdicts, usages, latencies, loads []string
	for _, phase := range group(r.Phases, func(o Outcome) string { return o.Phase }) {
		for _, runs := range group(phase, func(o Outcome) string { return o.Sensor }) {
			name := runs[0].Phase + "\t" + runs[0].Sensor + "\t"
			usages = append(usages, name+spread(runs, 0, func(o Outcome) (float64, bool) { return o.Rate, true })+"\t"+
				spread(runs, 0, func(o Outcome) (float64, bool) { return o.Mbits, true })+"\t"+usageCells(runs, func(o Outcome) Usage { return o.Usage }))
			if runs[0].Sensor != tcpdump {
				verdicts = append(verdicts, name+verdictCells(runs))
			}
			if slices.ContainsFunc(runs, func(o Outcome) bool { return o.Latency != nil }) {
				latencies = append(latencies, name+latencyCells(runs))
			}
		}
	}
	for _, runs := range group(r.Loads, func(c Cost) string { return fmt.Sprint(c.Load, c.Asked, c.Sensor) }) {
		loads = append(loads, fmt.Sprintf("%s\t%s\t%s\t%s\t%s", runs[0].Load, runs[0].Sensor, spread(runs, 0, func(c Cost) (float64, bool) { return c.Rate / 1000, true }),
			spread(runs, 1, func(c Cost) (float64, bool) { return c.Kernel, true }), usageCells(runs, func(c Cost) Usage { return c.Usage })))
	}
	table("Verdicts and actions, for each repeat", "PHASE\tSENSOR\tVERDICTS\tACTIONS\tATTACK DROPPED %\tREQUESTS SERVED %\tOTHERS ACCUSED", verdicts)
	if len(r.Disagreements) > 0 {
		fmt.Fprintf(&b, "\nThe back ends disagree in: %s.\n", strings.Join(r.Disagreements, ", "))
	} else if len(r.Phases) > 0 && len(r.Options.Backends) > 1 {
		b.WriteString("\nThe back ends agree in every phase.\n")
	}
	table("Latency in ms", "PHASE\tSENSOR\tFIRST PACKET TO STEP'S END\tTO DECISION\tTO RULE\tSTEP'S END TO RULE\tFIRST PACKET TO RULE", latencies)
	table("Throughput and cost in each phase", "PHASE\tSENSOR\tPACKETS/S\tMBIT/S\t"+usageHeadings, usages)
	table("Cost of each sensor alone under a load, in % of a core; the last rates are the most that two threads send", "LOAD\tSENSOR\tKPPS\tKERNEL %\t"+usageHeadings, loads)
	return b.String()
}

func verdictCells(runs []Outcome) string {
	var verdicts, actions, strays []string
	for _, o := range runs {
		effects := []string{}
		for _, action := range o.Actions {
			effects = append(effects, strings.Fields(strings.TrimPrefix(action, "add "))[0])
		}
		if len(effects) == 0 {
			effects = append(effects, "none")
		}
		verdicts, actions, strays = append(verdicts, o.Verdict), append(actions, strings.Join(effects, "+")), append(strays, o.Strays...)
	}
	acts := !isPeer(runs[0].Sensor)
	return strings.Join([]string{
		strings.Join(verdicts, " "), strings.Join(actions, " "),
		spread(runs, 1, func(o Outcome) (float64, bool) {
			return 100 - 100*float64(o.Reached)/float64(o.Attack), acts && o.Attack > 0
		}),
		spread(runs, 1, func(o Outcome) (float64, bool) {
			return 100 * float64(o.Served) / float64(o.Requests), acts && o.Requests > 0
		}),
		strings.Join(strays, " "),
	}, "\t")
}

func latencyCells(runs []Outcome) string {
	var cells []string
	for stage := range 5 {
		cells = append(cells, spread(runs, 1, func(o Outcome) (float64, bool) {
			if l := o.Latency; l != nil {
				return [...]float64{l.Detect, l.Decide, l.Install, l.Decide + l.Install, l.Total}[stage], stage == 4 || !isPeer(o.Sensor)
			}
			return 0, false
		}))
	}
	return strings.Join(cells, "\t")
}
