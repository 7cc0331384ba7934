//go:build !linux

package bench

import "os"

func forgetPeak() {}

func peak(*os.ProcessState) int64 { return 0 }
