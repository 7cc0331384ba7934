package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

// remote matches a location's scheme and host. One letter would be a drive's.
var remote = regexp.MustCompile(`^([a-zA-Z][a-zA-Z0-9+.-]+)://([^/]*)`)

// IsRemote reports whether a location is anything but a path on this machine.
func IsRemote(location string) bool { return remote.MatchString(location) }

// At returns the place that a location is in, and its path there. A location is
// a local path, hdfs://HOST[:PORT]/PATH, hdfs://NAMESERVICE/PATH or, for Hadoop's
// default cluster, hdfs:///PATH. It connects to nothing yet.
func At(location string) (FS, string, error) {
	const form = "hdfs://HOST:PORT/PATH or hdfs://NAMESERVICE/PATH"
	switch m := remote.FindStringSubmatch(location); {
	case m == nil && strings.HasPrefix(strings.ToLower(location), "hdfs:/"):
		return nil, "", &fs.PathError{Op: "open", Path: location, Err: errors.New("an HDFS location has the form " + form)}
	case m == nil:
		return Local, location, nil
	case !strings.EqualFold(m[1], "hdfs"):
		return nil, "", fmt.Errorf("%s:// is no place for files: give a path, %s", m[1], form)
	case strings.Contains(m[2], "@"):
		return nil, "", errors.New("an HDFS location takes no user or password: use HADOOP_USER_NAME or Kerberos")
	default:
		c, err := clusterAt(m[2])
		if err != nil {
			return nil, "", &fs.PathError{Op: "open", Path: location, Err: err}
		}
		return hdfsFS{c, 0o777 &^ c.umask}, path.Clean("/" + location[len(m[0]):]), nil
	}
}

// Join is filepath.Join for locations, whose two slashes that would spoil.
func Join(location string, names ...string) string {
	if root := remote.FindString(location); root != "" {
		return root + path.Join("/", location[len(root):], path.Join(names...))
	}
	return filepath.Join(location, filepath.Join(names...))
}

// Dir is filepath.Dir for locations.
func Dir(location string) string {
	if root := remote.FindString(location); root != "" {
		return root + path.Dir(cmp.Or(location[len(root):], "/"))
	}
	return filepath.Dir(location)
}
