package offload

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func reserve(file *os.File, bytes int64) error {
	err := error(unix.EINTR)
	for errors.Is(err, unix.EINTR) {
		err = unix.Fallocate(int(file.Fd()), 0, 0, bytes)
	}
	if errors.Is(err, errors.ErrUnsupported) {
		return fillWithZeros(file, bytes)
	}
	return err
}

func isInMemory(disk *unix.Statfs_t) bool {
	return disk.Type == unix.TMPFS_MAGIC || disk.Type == unix.RAMFS_MAGIC
}
