package services_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"weir/internal/store"
	"weir/internal/testenv"
	"weir/internal/testservice"
)

// secureFiles starts the Kerberos cluster, points the environment at it, and returns its folder.
func secureFiles(t testing.TB) string {
	t.Helper()
	dir, err := services(t).SecureHDFS()
	check(t, err)
	t.Setenv("HADOOP_CONF_DIR", filepath.Join(dir, "conf"))
	t.Setenv("KRB5_CONFIG", filepath.Join(dir, "krb5.conf"))
	t.Setenv("KRB5CCNAME", "FILE:"+filepath.Join(t.TempDir(), "tickets"))
	return dir
}

// secureDir is hdfsDir on the Kerberos cluster, for its owner.
func secureDir(t testing.TB) string {
	t.Helper()
	t.Setenv("KRB5_CLIENT_KTNAME", filepath.Join(secureFiles(t), "hdfs.keytab"))
	return "hdfs://secure/" + unique(t)
}

func statError(location string) error {
	_, err := store.Anywhere.Stat(location)
	return err
}

// meanwhile runs a step in the background, and returns a function that waits for it.
func meanwhile(t *testing.T, step func() error) func() {
	done := make(chan error, 1)
	go func() { done <- step() }()
	return func() { t.Helper(); check(t, <-done) }
}

func TestDatanodeRestart(t *testing.T) {
	s, p := services(t), placeAt(t, hdfsDir(t))
	big, synced := noise(40<<20), noise(300_001) // the first is more than sockets buffer
	p.write(t, "big", big)
	f, err := p.Open(p.path("big"))
	check(t, err)
	defer f.Close()
	head := make([]byte, 1000)
	_, err = io.ReadFull(f, head)
	check(t, errors.Join(err, p.Rename(p.path("big"), p.path("renamed"))))
	w, unused := p.begin(t, "open", synced), p.begin(t, "empty", nil)

	check(t, s.Kill(testservice.Datanode))
	for name, w := range map[string]store.Writer{"open": w, "empty": unused} {
		_, err := w.Write(synced)
		wantText(t, errors.Join(err, w.Sync()), p.Location(p.path(name)))
		wantText(t, w.Close(), p.Location(p.path(name)))
	}
	started := meanwhile(t, func() error { return s.Start(testservice.Datanode) })
	seized := meanwhile(t, func() error { return errors.Join(p.Seize(p.path("open")), p.Seize(p.path("empty"))) })
	rest, err := io.ReadAll(f)
	if check(t, err); !bytes.Equal(append(head, rest...), big) {
		t.Error("the reader got other bytes")
	}
	started()
	seized()
	p.holds(t, "open", synced)
	p.holds(t, "empty", nil)
	p.write(t, "next", synced)
	p.holds(t, "next", synced)
}

func TestNamenodeRestart(t *testing.T) {
	s, p, data := services(t), placeAt(t, hdfsDir(t)), noise(100_000)
	w := p.begin(t, "file", data[:1000])
	check(t, s.Kill(testservice.Namenode))
	started := meanwhile(t, func() error { return s.Start(testservice.Namenode) })
	made := meanwhile(t, func() error { return p.MkdirAll(p.path("during")) })
	_, err := w.Write(data[1000:])
	check(t, errors.Join(err, w.Close()))
	started()
	made()
	p.holds(t, "file", data)
}

func TestNamenodeFailover(t *testing.T) {
	s, p := services(t), placeAt(t, secureDir(t))
	data := noise(1<<20 + 5000)
	w := p.begin(t, "file", data[:1000])

	active := "1"
	if log, _ := os.ReadFile(filepath.Join(secureFiles(t), "../secure-namenode1.log")); !bytes.Contains(log, []byte("required for active")) {
		active = "2"
	}
	check(t, s.Kill(testservice.Server("secure-namenode"+active)))
	activated := meanwhile(t, func() error {
		_, err := s.Run("activate", map[string]string{"1": "2", "2": "1"}[active])
		return err
	})
	made := meanwhile(t, func() error { return p.MkdirAll(p.path("during")) })
	_, err := w.Write(data[1000:]) // into a second block
	check(t, errors.Join(err, w.Close()))
	activated()
	made()
	p.holds(t, "file", data)
}

func TestKerberos(t *testing.T) {
	dir := secureFiles(t)
	kinit := func(user string) {
		t.Helper()
		if out, err := exec.Command(testenv.Tool(t, "kinit"), "-k", "-t", filepath.Join(dir, user+".keytab"), user).CombinedOutput(); err != nil {
			t.Fatalf("kinit: %v: %s", err, out)
		}
	}
	// Open files use up the idle connections, so that the last must log in anew.
	reconnect := func(t *testing.T, location string) {
		for range 5 {
			f, err := store.Anywhere.Open(location)
			check(t, err)
			defer f.Close()
		}
	}
	var public string
	t.Run("owner", func(owner *testing.T) {
		p := placeAt(t, secureDir(owner))
		p.write(t, "public", []byte("for all"))
		public = p.Location(p.path("public"))
		place{p.Private(), p.dir}.write(t, "public-not", []byte("for the owner"))
	})

	t.Run("tickets", func(t *testing.T) {
		err := statError("hdfs://secure/")
		if wantText(t, err, "no ticket", "kinit"); errors.Is(err, fs.ErrNotExist) {
			t.Error("a missing ticket passes for a missing file")
		}
		kinit("weir")
		reconnect(t, public)
		check(t, statError(strings.Replace(public, "secure", "", 1))) // the default cluster
		_, err = store.Anywhere.Open(public + "-not")
		wantIs(t, err, fs.ErrPermission)
		wantIs(t, store.Anywhere.MkdirAll("hdfs://secure/mine"), fs.ErrPermission)
	})
	t.Run("expiry", func(t *testing.T) {
		t.Setenv("KRB5CCNAME", filepath.Join(t.TempDir(), "tickets"))
		kinit("brief")
		t.Setenv("KRB5_CLIENT_KTNAME", filepath.Join(dir, "brief.keytab"))
		check(t, statError(public))
		time.Sleep(4 * time.Second)
		reconnect(t, public)

		t.Setenv("KRB5_CLIENT_KTNAME", "")
		wantText(t, statError(public), "has expired", "kinit")
		kinit("weir")
		check(t, statError(public))
	})
	t.Run("damaged keytab", func(t *testing.T) {
		keys, err := os.ReadFile(filepath.Join(dir, "weir.keytab"))
		check(t, err)
		path := filepath.Join(t.TempDir(), "short.keytab")
		check(t, os.WriteFile(path, keys[:len(keys)-9], 0o600))
		t.Setenv("KRB5_CLIENT_KTNAME", path)
		if err := statError(public); err == nil || !strings.HasSuffix(err.Error(), "is not a keytab with a key in it") {
			t.Errorf("the error is %q", err)
		}
	})
	t.Run("no config", func(t *testing.T) {
		site, err := os.ReadFile(filepath.Join(dir, "conf/hdfs-site.xml"))
		check(t, err)
		t.Setenv("HADOOP_CONF_DIR", "")
		wantText(t, statError("hdfs://"+regexp.MustCompile(`localhost:\d+`).FindString(string(site))), "without Kerberos", "HADOOP_CONF_DIR")
	})
}

// withConf gives the test a config file of Hadoop's with these names and values.
func withConf(t *testing.T, pairs ...string) {
	dir, text := t.TempDir(), "\uFEFF<?xml version=\"1.0\"?>\r\n<configuration>\r\n"
	for i := 0; i < len(pairs); i += 2 {
		text += "<property><name>" + pairs[i] + "</name><value>\r\n  " + pairs[i+1] + "\r\n</value></property>\r\n"
	}
	check(t, os.WriteFile(filepath.Join(dir, "hdfs-site.xml"), []byte(text+"</configuration>"), 0o600))
	t.Setenv("HADOOP_CONF_DIR", dir)
}

// silent returns an address that takes connections and never answers.
func silent(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l.Addr().String()
}

func TestHadoopConf(t *testing.T) {
	host, name, _ := strings.Cut(strings.TrimPrefix(hdfsDir(t), "hdfs://"), "/")
	// The first namenode hangs.
	withConf(t, "dfs.nameservices", "other, ours", "dfs.ha.namenodes.ours", "a,b", "real", host,
		"dfs.namenode.rpc-address.ours.a", silent(t), "dfs.namenode.rpc-address.ours.b", "${real}",
		"dfs.client.socket-timeout", "2000", "fs.permissions.umask-mode", "u=rwx,g=rx,o=")
	p := placeAt(t, "hdfs://ours/"+name)
	info, err := p.Stat(p.dir)
	if check(t, err); info.Mode().Perm() != 0o750 {
		t.Errorf("the mode is %v", info.Mode())
	}

	t.Setenv("HADOOP_USER_NAME", "stranger")
	_, err = store.Anywhere.ReadDir("hdfs://" + host + "/" + name)
	wantIs(t, err, fs.ErrPermission)

	// A client that is told to encrypt sends nothing in the clear.
	t.Setenv("HADOOP_USER_NAME", "")
	withConf(t, "dfs.encrypt.data.transfer", "true")
	err = store.WriteFile(store.Anywhere, "hdfs://"+host+"/"+name+"/file", func(w io.Writer) error {
		_, err := w.Write([]byte("secret"))
		return err
	})
	wantText(t, err, "cannot write to hdfs://"+host+"/"+name)
}

func TestWrongLocations(t *testing.T) {
	withConf(t, "dfs.client.socket-timeout", "100")
	closed, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	check(t, closed.Close())
	for location, want := range map[string]string{
		"hdfs://" + closed.Addr().String() + "/a": "no namenode answers",
		"hdfs://" + silent(t) + "/a":              "no namenode's RPC port",
		"hdfs://localhost:port/a":                 "not HOST:PORT",
		"hdfs:///a":                               "no fs.defaultFS",
		"hdfs:/a":                                 "has the form",
		"hdfs://me:secret@localhost/a":            "no user or password",
		"s3://bucket/a":                           "s3:// is no place for files",
	} {
		err := errors.Join(statError(location), store.Vacant(store.Anywhere, location, false))
		if wantText(t, err, want); errors.Is(err, fs.ErrNotExist) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %v", location, err)
		}
	}
	t.Setenv("HADOOP_CONF_DIR", filepath.Join(t.TempDir(), "missing"))
	wantText(t, statError("hdfs:///a"), "HADOOP_CONF_DIR", "no such file")
}
