package services_test

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"weir/internal/testenv"
	"weir/internal/testrows"
	"weir/internal/testservice"
)

func TestFileKafkaHDFSAndSparkAgree(t *testing.T) {
	k := realKafka(t)
	s := tell(t, "40s")
	for _, c := range []struct{ partitions, members int }{{1, 2}, {2, 1}, {8, 3}} {
		t.Run(fmt.Sprintf("%d partitions, %d members", c.partitions, c.members), func(t *testing.T) {
			f := s.fleet(t, k.Location(unique(t), fmt.Sprint("partitions=", c.partitions)), hdfsDir(t))
			var all []*process
			for _, role := range slices.Repeat(roles, c.members) {
				all = append(all, f.member(role))
			}
			launch(t, "replay", s.pcap, "--speed", "10", "--to", f.topic).wait()
			f.settle()
			if got := s.extract(t, f.topic, "--until-end"); got != s.rows || !maps.Equal(detectIn(t, f.topic, "--until-end"), s.alerts) {
				t.Errorf("a trial run beside the services gives %+v, want %+v, or other alerts", got, s.rows)
			}
			for _, p := range all {
				p.stop()
			}
			f.verify()

			built := f.dataset + "-spark"
			job, err := services(t).Spark("../../deploy/spark/build_dataset.py", f.archive, "-o", built, "--weir", testenv.Weir(t), "--labels", s.labels)
			check(t, err)
			if out, err := job.CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, out)
			}
			if got := testrows.Must(t, built); got != s.rows {
				t.Errorf("Spark wrote %+v, want %+v", got, s.rows)
			}
		})
	}
}

func TestCrashesLoseNothing(t *testing.T) {
	k, servers := realKafka(t), services(t)
	s := tell(t, "60s")
	f := s.fleet(t, k.TLSLocation(unique(t), "partitions=4", "timeout=3m"), hdfsDir(t))
	members := map[string][]*process{}
	add := func() {
		for _, role := range roles {
			members[role] = append(members[role], f.member(role, "--checkpoint", "2s"))
		}
	}
	// take removes, for each role, the member that has a partition.
	take := func(partition string) (taken []*process) {
		for _, role := range roles {
			var i int
			eventually(t, "a member of "+role+" has partition "+partition, func() bool {
				i = slices.IndexFunc(members[role], func(p *process) bool { return p.owns(partition) })
				return i >= 0
			})
			taken, members[role] = append(taken, members[role][i]), slices.Delete(members[role], i, i+1)
		}
		return taken
	}
	add()
	add()
	probe := launch(t, "replay", s.pcap, "--speed", "1", "--to", f.topic)

	eventually(t, "an incident is open", func() bool { return len(alertsIn(t, f.alertsFile)) > 0 })
	for _, judge := range take("0") {
		judge.kill()
	}
	add()
	time.Sleep(8 * time.Second)
	// A member that is only paused goes on later, with partitions that it has lost.
	paused := take("3")
	for _, p := range paused {
		p.signal(syscall.SIGSTOP)
	}
	time.Sleep(9 * time.Second)
	for i, p := range paused {
		p.signal(syscall.SIGCONT)
		members[roles[i]] = append(members[roles[i]], p)
	}
	check(t, servers.Kill(testservice.Datanode))
	check(t, servers.Start(testservice.Datanode))
	check(t, servers.Restart(testservice.Broker))
	for _, p := range take("2") {
		p.kill()
	}

	probe.wait()
	f.settle()
	for _, role := range roles {
		for _, p := range members[role] {
			p.stop()
		}
	}
	f.verify()
}

func TestAMemberWithOtherSettingsIsRefused(t *testing.T) {
	f := story{}.fleet(t, realKafka(t).Location(unique(t)), t.TempDir())
	launch(t, "simulate", "--packets", "100", "-o", filepath.Join(f.state, "few.pcap")).wait()
	launch(t, "replay", filepath.Join(f.state, "few.pcap"), "--to", f.topic).wait()
	first := f.member("detect")
	eventually(t, "it has joined", func() bool { return first.owns("") })
	for cause, p := range map[string]*process{
		"--protect":                            f.member("detect", "--protect", "10.0.0.0/8"),
		"--state is not the same":              f.member("detect", "--state", t.TempDir()),
		`the command is "detect" there and "e`: launch(t, "extract", f.topic, "--group", "detect-"+f.name, "--state", f.state, "-o", f.dataset),
	} {
		if <-p.done; p.err == nil || !strings.Contains(p.said(), cause) || p.owns("") {
			t.Errorf("want a refusal for %s, got %v: %s", cause, p.err, p.said())
		}
	}
	if strings.Contains(first.said(), "gave up") {
		t.Errorf("the first member was disturbed: %s", first.said())
	}
	first.stop()
	changed := f.member("detect", "--protect", "10.0.0.0/8")
	eventually(t, "the stopped group has taken new settings", func() bool { return changed.owns("") })
}
