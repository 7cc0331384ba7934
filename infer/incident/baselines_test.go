package incident_test

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"weir/features/column"
	"weir/features/window"
	"weir/infer/alert"
	"weir/internal/pipeline"
	. "weir/internal/testpacket"
)

func steady(rate int, from, until time.Duration) stream {
	return send(rate, "192.0.2.1", victim, udp(4000, 5004, 100)).during(from, until)
}

// usualAfter returns the baseline that an attack at the start of a new run is held against.
func usualAfter(t *testing.T, baselines string) int64 {
	t.Helper()
	o := byOpenings
	o.Baselines = baselines
	start := detect(t, o, syns(9000, victim).during(24*time.Hour, 24*time.Hour+second))[0]
	if start.Baseline == nil {
		t.Fatal("there is no baseline")
	}
	return start.Baseline.Packets
}

func TestBaselinesSurviveARestart(t *testing.T) {
	o := byOpenings
	o.Baselines = filepath.Join(t.TempDir(), "baselines")
	detect(t, o, steady(300, 0, 40*second))
	near(t, "the baseline", usualAfter(t, o.Baselines), 300, 3)
}

func TestBaselinesAreSavedDuringARun(t *testing.T) {
	o := byOpenings
	o.Baselines = filepath.Join(t.TempDir(), "baselines")
	copied := filepath.Join(t.TempDir(), "as after kill -9")
	o.Alert = func(a *alert.Alert) error {
		if a.Event != alert.Start {
			return nil
		}
		for range 10_000 { // the save runs beside detection
			data, err := os.ReadFile(o.Baselines)
			if err != nil {
				return err
			}
			if saved, err := window.ReadBaselines(bytes.NewReader(data)); err != nil || len(saved.Targets) > 0 {
				return cmp.Or(err, os.WriteFile(copied, data, 0o600))
			}
			time.Sleep(ms)
		}
		return errors.New("nothing was saved")
	}
	if _, err := pipeline.Detect(t.Context(), traffic(steady(300, 0, 70*second), syns(5000, victim).during(69*second, 70*second)), o); err != nil {
		t.Fatal(err)
	}
	near(t, "the baseline", usualAfter(t, copied), 300, 3)
}

func TestDamagedBaselinesAreRefusedAndKept(t *testing.T) {
	o := byOpenings
	o.Baselines = filepath.Join(t.TempDir(), "baselines")
	detect(t, o, steady(300, 0, 20*second))
	data, err := os.ReadFile(o.Baselines)
	if err != nil {
		t.Fatal(err)
	}
	good := string(data)
	for problem, content := range map[string]string{
		"damaged": good[:len(good)-3], "upgrade Weir": strings.Replace(good, "version 1", "version 99", 1), "no file of baselines": "notes\n",
	} {
		o.Baselines = File(t, "baselines", []byte(content))
		if _, err := pipeline.Detect(t.Context(), traffic(), o); err == nil || !strings.Contains(err.Error(), problem) || !strings.Contains(err.Error(), o.Baselines) {
			t.Errorf("got %v, want %q", err, problem)
		}
		if after, _ := os.ReadFile(o.Baselines); string(after) != content {
			t.Errorf("%s: the file was replaced", problem)
		}
	}
}

func TestCalibrate(t *testing.T) {
	o := pipeline.CalibrateOptions{DetectOptions: byOpenings}
	o.Baselines = filepath.Join(t.TempDir(), "baselines")
	calibrate := func(streams ...stream) (*pipeline.Calibrated, error) {
		return pipeline.Calibrate(t.Context(), traffic(streams...), o)
	}
	fails := func(problem string, streams ...stream) {
		t.Helper()
		if _, err := calibrate(streams...); err == nil || !strings.Contains(err.Error(), problem) {
			t.Errorf("got %v, want %q", err, problem)
		}
	}
	peace, flood := []stream{steady(100, 0, 40*second), steady(900, 40*second, 80*second)}, syns(2000, victim).during(0, 2*second)
	fails("does not look like peacetime: "+victim, append(peace, flood)...)
	fails("nothing to learn")
	if _, err := os.Stat(o.Baselines); err == nil {
		t.Fatal("a failed calibration left a file")
	}

	if done, err := calibrate(peace...); err != nil || len(done.Warnings) > 0 {
		t.Fatal(done, err)
	}
	near(t, "the baseline", usualAfter(t, o.Baselines), 500, 5)
	fails("exists", peace...)

	o.Overwrite, o.Force = true, true
	if done, err := calibrate(flood); err != nil || len(done.Warnings) != 2 {
		t.Errorf("forced on a short flood: %v, %v", done, err)
	}
	o.Model = ladder(column.Flows, "fwd_packets", "ddos", rung{0, sure})
	fails("reads flows")
}
