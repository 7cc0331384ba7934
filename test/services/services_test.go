// Package services_test runs Weir on real Kafka, HDFS and Spark. Its tests share
// the servers and restart them, so none of them is parallel.
package services_test

import (
	"crypto/rand"
	"regexp"
	"testing"

	"weir/internal/testenv"
	"weir/internal/testservice"
)

func services(t testing.TB) testservice.Services {
	t.Helper()
	s, err := testservice.Open()
	if err != nil {
		testenv.Missing(t, err.Error())
	}
	return s
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// unique returns a name for a topic or folder that no run has used.
func unique(t testing.TB) string {
	return regexp.MustCompile(`\W`).ReplaceAllString(t.Name(), "-") + "-" + rand.Text()[:6]
}

func realKafka(t testing.TB) testservice.Kafka {
	t.Helper()
	k, err := services(t).Kafka()
	check(t, err)
	return k
}

// hdfsDir returns the location of a folder on the plain cluster that does not exist yet.
func hdfsDir(t testing.TB) string {
	t.Helper()
	root, err := services(t).HDFS()
	check(t, err)
	return root + "/" + unique(t)
}

// encryptedDir is hdfsDir on the cluster with wire encryption.
func encryptedDir(t testing.TB) string {
	t.Helper()
	root, err := services(t).EncryptedHDFS()
	check(t, err)
	return root + "/" + unique(t)
}
