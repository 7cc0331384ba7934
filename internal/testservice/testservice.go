// Package testservice gives tests and benchmarks the real servers that
// test/services/run manages. That script's head says how to use it.
package testservice

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// ErrNone means that no instance is named.
var ErrNone = errors.New(`WEIR_SERVICES is not set: run eval "$(test/services/run up)"`)

// A Server is one process, to stop or start.
type Server string

// The servers that every instance has. The script lists the rest.
const (
	Broker            Server = "kafka"
	Namenode          Server = "hdfs-namenode"
	Datanode          Server = "hdfs-datanode"
	EncryptedDatanode Server = "encrypted-datanode"
)

// Services are one instance. Each method that returns a service starts it if it
// is not running, so it also brings back a server that was stopped.
type Services struct{ dir string }

// Open returns the instance that WEIR_SERVICES names.
func Open() (Services, error) {
	dir := os.Getenv("WEIR_SERVICES")
	if dir == "" {
		return Services{}, ErrNone
	}
	return Services{dir}, nil
}

// Run calls the script, as in Run("down", "encrypted"), and returns the variables that it prints.
func (s Services) Run(args ...string) (map[string]string, error) {
	cmd := exec.Command(filepath.Join(s.dir, "run"), args...)
	var complaint strings.Builder
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("test/services/run %s: %w\n%s", strings.Join(args, " "), err, &complaint)
	}
	variables := map[string]string{}
	for line := range strings.Lines(string(out)) {
		name, value, _ := strings.Cut(strings.TrimSpace(strings.TrimPrefix(line, "export SERVICES_")), "=")
		variables[name] = strings.ReplaceAll(value, `\`, "") // the shell's quoting
	}
	return variables, nil
}

func (s Services) do(args ...string) error {
	_, err := s.Run(args...)
	return err
}

// Stop shuts a server down in good order.
func (s Services) Stop(server Server) error { return s.do("stop", string(server)) }

// Kill ends a server with SIGKILL.
func (s Services) Kill(server Server) error { return s.do("kill", string(server)) }

// Start returns once a server that was stopped serves again.
func (s Services) Start(server Server) error { return s.do("start", string(server)) }

// Restart is Stop and Start.
func (s Services) Restart(server Server) error { return s.do("restart", string(server)) }

// HDFS returns the root of the plain cluster, as hdfs://localhost:PORT.
func (s Services) HDFS() (string, error) {
	variables, err := s.Run("up", "hdfs")
	return variables["HDFS"], err
}

// EncryptedHDFS returns the root of the cluster whose datanode requires AES on
// the wire. Its clients need no settings.
func (s Services) EncryptedHDFS() (string, error) {
	variables, err := s.Run("up", "encrypted")
	return variables["ENCRYPTED"], err
}

// SecureHDFS starts hdfs://secure, and returns the folder that has its conf,
// krb5.conf and the keytabs of the users hdfs, weir and brief.
func (s Services) SecureHDFS() (string, error) {
	return filepath.Join(s.dir, "secure"), s.do("up", "secure")
}

// Spark returns a command that runs spark-submit on this machine's cores, with
// every listener on loopback. It installs Spark if need be.
func (s Services) Spark(args ...string) (*exec.Cmd, error) {
	if err := s.do("install", "spark"); err != nil {
		return nil, err
	}
	variables, err := s.Run("env")
	bin := filepath.Join(variables["SPARK"], "bin")
	cmd := exec.Command(filepath.Join(bin, "spark-submit"), append([]string{"--conf", "spark.ui.enabled=false"}, args...)...)
	cmd.Env = append(os.Environ(), "SPARK_LOCAL_IP=127.0.0.1", "SPARK_LOCAL_HOSTNAME=localhost",
		"PYSPARK_PYTHON="+filepath.Join(bin, "python"), "PYSPARK_DRIVER_PYTHON="+filepath.Join(bin, "python"))
	return cmd, err
}

// PID returns a server's process, or 0.
func (s Services) PID(server Server) (pid int) {
	text, _ := os.ReadFile(filepath.Join(s.dir, string(server)+".pid"))
	pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
	return pid
}

// Kafka is the broker's ports, each as HOST:PORT.
type Kafka struct {
	Plain, TLS, Mutual string
	SASL               string // over TLS: PLAIN and both SCRAMs, for the user weir
	ClearSASL          string // without TLS: SCRAM-SHA-512
	// Dir has ca.pem, client.pem, client.key and password, and stranger.pem and
	// stranger.key, which the broker does not trust.
	Dir string
}

// Kafka returns the broker.
func (s Services) Kafka() (Kafka, error) {
	v, err := s.Run("up", "kafka")
	return Kafka{v["KAFKA"], v["KAFKA_TLS"], v["KAFKA_MUTUAL"], v["KAFKA_SASL"], v["KAFKA_SASL_CLEAR"], filepath.Join(s.dir, "kafka")}, err
}

// Location returns a topic's location on the plain port. Options are like "partitions=2".
func (k Kafka) Location(topic string, options ...string) string {
	return Location(k.Plain, topic, options...)
}

// TLSLocation is Location on the TLS port.
func (k Kafka) TLSLocation(topic string, options ...string) string {
	return Location(k.TLS, topic, append([]string{"ca=" + filepath.Join(k.Dir, "ca.pem")}, options...)...)
}

// Location returns a topic's location at any port.
func Location(broker, topic string, options ...string) string {
	return strings.TrimSuffix("kafka://"+broker+"/"+topic+"?"+strings.Join(options, "&"), "?")
}
