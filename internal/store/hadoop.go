package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"os/user"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/colinmarc/hdfs/v2"
	"github.com/colinmarc/hdfs/v2/hadoopconf"
)

const (
	defaultPort    = "8020"
	defaultTimeout = 30 * time.Second
)

// clusters has one for each host and identity, which only tests change in a process.
var clusters sync.Map

// clusterAt returns the cluster that a location's host part names.
func clusterAt(host string) (*cluster, error) {
	key := [...]string{host, os.Getenv("HADOOP_CONF_DIR"), os.Getenv("HADOOP_USER_NAME"), os.Getenv(keytabVariable), os.Getenv(cacheVariable)}
	known, ok := clusters.Load(key)
	if !ok {
		c, err := newCluster(host)
		if err != nil {
			return nil, err
		}
		known, _ = clusters.LoadOrStore(key, c)
	}
	return known.(*cluster), nil
}

func newCluster(host string) (*cluster, error) {
	conf, err := loadConf()
	if err != nil {
		return nil, err
	}
	c := &cluster{root: "hdfs://" + host, options: hdfs.ClientOptionsFromConf(conf)}
	if c.options.Addresses, err = namenodes(conf, host); err != nil {
		return nil, err
	}
	if c.options.User = os.Getenv("HADOOP_USER_NAME"); c.options.User == "" && c.options.KerberosClient == nil {
		me, err := user.Current()
		if err != nil {
			return nil, fmt.Errorf("set HADOOP_USER_NAME, since this user has no name: %w", err)
		}
		c.options.User = me.Username
	}
	number := func(name string) int {
		n, bad := strconv.ParseUint(cmp.Or(conf[name], "0"), 10, 31)
		if bad != nil {
			err = fmt.Errorf("%s is %q in Hadoop's config files, which is not a number", name, conf[name])
		}
		return int(n)
	}
	c.replicas = number("dfs.replication")
	c.timeout = cmp.Or(time.Duration(number("dfs.client.socket-timeout"))*time.Millisecond, defaultTimeout)
	if err != nil {
		return nil, err
	}
	c.umask, err = parseUmask(cmp.Or(conf["fs.permissions.umask-mode"], "022"))
	return c, err
}

var reference = regexp.MustCompile(`\$\{[^}]+\}`)

// loadConf reads Hadoop's files. Like Hadoop it trims values, and fills in ${name} and ${env.NAME}.
func loadConf() (hadoopconf.HadoopConf, error) {
	if dir := os.Getenv("HADOOP_CONF_DIR"); dir != "" {
		// The library would go on to another folder, perhaps of another cluster.
		if _, err := os.ReadDir(dir); err != nil {
			return nil, errors.New("HADOOP_CONF_DIR: " + err.Error()) // not wrapped: it is not the location that is missing
		}
	}
	written, err := hadoopconf.LoadFromEnvironment()
	if err != nil {
		return nil, fmt.Errorf("cannot read Hadoop's config files: %w", err)
	}
	conf := hadoopconf.HadoopConf{}
	for name, value := range written {
		conf[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	const deepest = 4 // of references to references
	for range deepest {
		for name, value := range conf {
			conf[name] = reference.ReplaceAllStringFunc(value, func(whole string) string {
				inner := whole[2 : len(whole)-1]
				if variable, ok := strings.CutPrefix(inner, "env."); ok {
					return cmp.Or(os.Getenv(variable), whole)
				} else if reference.MatchString(conf[inner]) {
					return whole
				}
				return cmp.Or(conf[inner], whole)
			})
		}
	}
	return conf, nil
}

func namenodes(conf hadoopconf.HadoopConf, host string) ([]string, error) {
	addresses := conf.NamenodesForNameservice(host)
	if host == "" {
		if addresses = conf.Namenodes(); addresses == nil {
			return nil, errors.New("it names no host, and no fs.defaultFS is in the files of HADOOP_CONF_DIR")
		}
	} else if addresses == nil {
		addresses = []string{host}
	}
	for i, address := range addresses {
		u, err := url.Parse("//" + address)
		if err != nil || u.Hostname() == "" || u.Host != address {
			return nil, fmt.Errorf("namenode %q is not HOST:PORT", address)
		}
		addresses[i] = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPort))
	}
	return addresses, nil
}

var symbolic = regexp.MustCompile(`^u=([rwx]*),g=([rwx]*),o=([rwx]*)$`)

// parseUmask reads the bits to take away, as 027, or those to keep, as u=rwx,g=rx,o=.
func parseUmask(text string) (fs.FileMode, error) {
	if n, err := strconv.ParseUint(text, 8, 9); err == nil {
		return fs.FileMode(n), nil
	}
	m := symbolic.FindStringSubmatch(text)
	if m == nil {
		return 0, fmt.Errorf("fs.permissions.umask-mode is %q in Hadoop's config files: write it like 027", text)
	}
	var mask fs.FileMode
	for _, kept := range m[1:] {
		for _, right := range "rwx" {
			if mask <<= 1; !strings.ContainsRune(kept, right) {
				mask |= 1
			}
		}
	}
	return mask, nil
}
