package services_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"weir/datasets"
	"weir/internal/kafka"
	"weir/internal/store"
	"weir/internal/testenv"
	"weir/internal/testservice"
)

// command runs weir to its end, and returns all that it printed.
func command(t *testing.T, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), testenv.Weir(t), args...).CombinedOutput()
	if err != nil {
		t.Fatalf("weir %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return string(out)
}

func content(t *testing.T, location string) []byte {
	t.Helper()
	data, err := store.ReadFile(store.Anywhere, location)
	check(t, err)
	return data
}

func TestCommandsMakeTheSameFilesOnHDFS(t *testing.T) {
	local, remote := t.TempDir(), encryptedDir(t)
	placeAt(t, remote)
	for _, dir := range []string{local, remote} {
		for _, line := range []string{
			"simulate --packets 60000 -o @/traffic.pcap",
			"replay @/traffic.pcap --snaplen 128 --to @/captures/day/headers.pcap",
			"extract @/captures/ --labels @/traffic.labels.csv --workers 2 -o @/dataset",
			"extract @/captures/ --labels @/traffic.labels.csv --workers 2 -o @/dataset --overwrite",
			"extract @/traffic.pcap --view windows --format csv --workers 2 -o @/text",
			"dataset split @/dataset/",
			"dataset audit @/dataset-split",
			"train @/dataset-split --rounds 5 -o @/model.onnx",
			"evaluate @/dataset-split --model @/model.onnx --scores @/scores.csv -o @/page.html",
			"calibrate @/captures --force -o @/baselines",
			"detect @/captures --model @/model.onnx --baselines @/baselines",
		} {
			command(t, strings.Fields(strings.ReplaceAll(line, "@", dir))...)
		}
	}
	for _, name := range []string{"captures/day/headers.pcap", "dataset/windows/part-00000.parquet", "text/windows/windows.csv", "scores.csv", "baselines"} {
		if !bytes.Equal(content(t, store.Join(local, name)), content(t, store.Join(remote, name))) {
			t.Errorf("%s differs", name)
		}
	}
	content(t, remote+"/dataset-split-audit.html")
	var inputs [2]datasets.Input
	for i, dir := range []string{local, remote} {
		var m datasets.Manifest
		check(t, json.Unmarshal(content(t, dir+"/dataset/manifest.json"), &m))
		inputs[i] = m.Inputs[0]
	}
	if inputs[0].Name = remote + "/captures/day/headers.pcap"; inputs[0] != inputs[1] {
		t.Errorf("the manifest's input is %+v, want %+v", inputs[1], inputs[0])
	}
}

func TestCommandsLogInAndKeepThePasswordToThemselves(t *testing.T) {
	k, dir := realKafka(t), t.TempDir()
	password := strings.TrimSpace(string(content(t, filepath.Join(k.Dir, "password"))))
	t.Setenv("WEIR_KAFKA_PASSWORD", password)
	packets := testservice.Location(k.SASL, unique(t), "sasl=scram-sha-512", "user=weir", "ca="+k.Dir+"/ca.pem")
	alerts := testservice.Location(k.Mutual, unique(t), "ca="+k.Dir+"/ca.pem", "cert="+k.Dir+"/client.pem", "key="+k.Dir+"/client.key")

	command(t, "simulate", "--packets", "60000", "-o", dir+"/traffic.pcap")
	said := command(t, "replay", dir+"/traffic.pcap", "--to", packets, "--json") +
		command(t, "extract", packets, "--until-end", "-o", dir+"/dataset", "--json") +
		command(t, "detect", packets, "--until-end", "--sink", alerts)
	manifest, err := os.ReadFile(dir + "/dataset/manifest.json")
	check(t, err)
	at, err := kafka.Parse(alerts)
	check(t, err)
	var sent string
	check(t, kafka.Read(t.Context(), at, false, func(value []byte) error { sent += string(value); return nil }))
	if !strings.Contains(sent, `"start"`) {
		t.Errorf("the alerts are %q", sent)
	}
	if strings.Contains(said+string(manifest)+sent, password) {
		t.Error("the password was shown")
	}
}
