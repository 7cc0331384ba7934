//go:build !linux

package files

import "os"

func widen(*os.File) {}
