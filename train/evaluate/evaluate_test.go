package evaluate_test

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"weir/features/column"
	"weir/models"
	"weir/train/evaluate"
	"weir/train/internal/fixture"
)

// model gives 0.1 up to a rate of 100, 0.6 up to 1000, and 0.9 above.
func model(t *testing.T, view column.View, attack string) *models.Model {
	t.Helper()
	card := models.Card{View: view, Columns: fixture.Batch(view, nil).Columns[:3], Classes: []string{"benign", attack}, Threshold: 0.5}
	m, err := models.New(card, &models.Forest{Base: []float32{0}, Trees: []models.Tree{{
		Nodes: []models.Node{{Threshold: 100, Left: 1}, {}, {Threshold: 1000, Left: 3}, {}, {}}, Width: 1, Values: []float32{0, 0.1, 0, 0.6, 0.9},
	}}})
	if err != nil {
		t.Fatal(err)
	}
	return m
}

const low, middle, high = 10, 500, 5000

func rows(class, target string, from, seconds int, rate float32) []fixture.Row {
	rows := fixture.Traffic(class, target, from, seconds)
	for i := range rows {
		rows[i].Rate = rate
	}
	return rows
}

func run(t *testing.T, m *models.Model, o evaluate.Options, rows ...[]fixture.Row) *evaluate.Report {
	t.Helper()
	r, err := evaluate.Run(t.Context(), m, []string{fixture.Dataset(t, m.Card.View, rows...)}, o)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestMetricsAsWorkedOutOnPaper(t *testing.T) {
	const host = "10.0.0.1"
	r := run(t, model(t, column.Flows, "attack"), evaluate.Options{Importances: true},
		rows("benign", host, 0, 70, low), rows("flash_crowd", host, 0, 10, middle), rows("unknown", host, 0, 9, high),
		rows("syn", host, 0, 15, high), rows("udp", host, 0, 5, low))
	for name, pair := range map[string][2]float64{
		"precision":        {*r.Attack.Precision, 15.0 / 25},
		"recall":           {*r.Attack.Recall, 15.0 / 20},
		"false positives":  {*r.Attack.FPR, 10.0 / 80},
		"AUC":              {*r.Attack.AUC, (15*80 + 5*70/2.0) / (20 * 80)},
		"Brier":            {r.Attack.Brier, (70*0.01 + 10*0.36 + 15*0.01 + 5*0.81) / 100},
		"calibration":      {r.Attack.CalibrationError, (2.5 + 6 + 1.5) / 100},
		"benign precision": {*r.Classes[0].Precision, 70.0 / 75},
		"attack recall":    {*r.Classes[1].Recall, 15.0 / 20},
		"unknown":          {float64(r.LeftOut["unknown"]), 9},
		"unused column":    {r.Importances["noise"], 0},
	} {
		if math.Abs(pair[0]-pair[1]) > 1e-6 {
			t.Errorf("%s: got %v, want %v", name, pair[0], pair[1])
		}
	}
	if r.Importances["rate"] < 0.1 || r.Incidents != nil || !strings.Contains(r.String(), `no class "udp", and flags 0% of its 5 rows`) {
		t.Errorf("importances %v in\n%v", r.Importances, r)
	}
}

func TestIncidents(t *testing.T) {
	faint := func(rows []fixture.Row) []fixture.Row {
		for i := range rows {
			rows[i].Faint = true
		}
		return rows
	}
	all := slices.Concat(
		// A ramp, a pause that does not end it, a tail, and its prefix's rows.
		faint(rows("syn", "10.0.0.1", 100, 3, low)), rows("syn", "10.0.0.1", 103, 10, high), rows("syn", "10.0.0.1", 135, 5, high),
		rows("benign", "10.0.0.1", 140, 5, middle), rows("syn", "10.0.0.0/24", 100, 40, high),
		// The same victim later, missed.
		rows("udp", "10.0.0.1", 300, 10, low),
		// Spread over a prefix, so that no host shows it.
		rows("udp", "10.5.0.0/24", 400, 10, high), faint(rows("udp", "10.5.0.7", 400, 10, low)), faint(rows("udp", "10.5.0.8", 400, 10, low)),
		// A bystander during an attack, with its prefix.
		rows("benign", "10.9.0.2", 105, 4, middle), rows("benign", "10.9.0.0/24", 105, 4, middle), rows("benign", "10.9.0.3", 0, 500, low),
	)
	slices.Reverse(all)
	r := run(t, model(t, column.Windows, "attack"), evaluate.Options{}, all)
	var got []string
	for _, in := range slices.Concat(r.Incidents.Attacks, r.Incidents.FalseAlarms) {
		got = append(got, fmt.Sprint(in.Target, " ", in.Start.Sub(fixture.Start).Seconds(), " ", in.Delay != nil))
	}
	if want := []string{"10.0.0.1 100 true", "10.0.0.1 300 false", "10.5.0.0/24 400 true", "10.9.0.2 105 true"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got, want := r.Incidents.String(), "2 of 3 attacks caught, median delay 1.5 s, longest 3.0 s; false alarms: 1"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestUsersTextStaysText(t *testing.T) {
	const class = `=1+1,"<script>`
	var scores, page bytes.Buffer
	r := run(t, model(t, column.Windows, class), evaluate.Options{Scores: &scores, Importances: true},
		rows("benign", "10.0.0.1", 0, 2, low), rows("unknown", "10.0.0.1", 2, 1, middle), rows(class, "<script>", 0, 1, high))
	lines, err := csv.NewReader(&scores).ReadAll()
	want := []string{"1", "2024-03-01T00:00:00.000000Z", "<script>", "'" + class, "'" + class, "0.9", "0.100000024", "0.9"}
	if err != nil || len(lines) != 5 || !slices.Equal(lines[4], want) || lines[0][7] != "p_"+class {
		t.Errorf("got %q, %v", lines, err)
	}
	if err := r.WritePage(&page, "<script>"); err != nil || strings.Contains(page.String(), "<script>") || strings.Count(page.String(), "<svg") < 5 {
		t.Errorf("the page has a script or lacks plots: %v", err)
	}
}

func TestOneClassHasNoCurves(t *testing.T) {
	r := run(t, model(t, column.Windows, "attack"), evaluate.Options{Importances: true}, rows("benign", "10.0.0.1", 0, 9, low))
	var page bytes.Buffer
	if err := r.WritePage(&page, "m"); err != nil || r.Attack.Recall != nil || *r.Attack.FPR != 0 || strings.Contains(page.String(), "NaN") {
		t.Errorf("%v\n%v", err, r)
	}
}

func TestOtherDefinitionsAreRefused(t *testing.T) {
	for want, change := range map[string]func(*models.Card){
		`column "rate" has the unit "packets/s" here, and "bits/s"`: func(c *models.Card) { c.Columns[0].Unit = "bits/s" },
		"--idle-timeout 1m0s, and the model needs 5s":               func(c *models.Card) { c.Settings = map[string]string{"idle-timeout": "5s"} },
	} {
		m := model(t, column.Flows, "attack")
		change(&m.Card)
		b := fixture.Batch(column.Flows, rows("benign", "10.0.0.1", 0, 9, low))
		path := fixture.Write(t, t.TempDir(), column.Flows, b, map[string]string{"idle-timeout": "1m0s"})
		if _, err := evaluate.Run(t.Context(), m, []string{path}, evaluate.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
