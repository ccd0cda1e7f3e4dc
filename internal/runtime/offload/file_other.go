//go:build !linux

package offload

import (
	"os"

	"golang.org/x/sys/unix"
)

func reserve(file *os.File, bytes int64) error { return fillWithZeros(file, bytes) }

func isInMemory(*unix.Statfs_t) bool { return false }
