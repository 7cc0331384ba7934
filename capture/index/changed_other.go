//go:build !linux

package index

import "io/fs"

func changeTime(fs.FileInfo) int64 { return 0 }
