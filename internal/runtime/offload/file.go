// Package offload keeps a program's second space in a file, and runs transfers beside its kernels.
package offload

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"tc/internal/base/host"
)

// A File is a second space on a disk. It has no name, so no other process can open it, and it is gone when this one
// ends in any way.
type File struct {
	file     *os.File
	dir      string
	unsynced atomic.Bool
}

// An Error is a failure of a second space. The variables are then no longer those of any step.
type Error struct {
	Doing, Dir string
	Err        error
}

func (e *Error) Error() string {
	return fmt.Sprintf("--offload: cannot %s in %s: %v", e.Doing, e.Dir, e.Err)
}
func (e *Error) Unwrap() error { return e.Err }

// Create makes a file of zeros in a folder, and reserves its blocks, so that the disk cannot be full later.
func Create(dir string, bytes int) (*File, error) {
	f := &File{dir: dir}
	err := os.MkdirAll(dir, 0o777)
	if err == nil {
		f.file, err = os.CreateTemp(dir, ".tc-offload-*")
	}
	if err != nil {
		return nil, f.failed("make a file", err)
	}
	if err = os.Remove(f.file.Name()); err == nil {
		err = reserve(f.file, int64(bytes))
	}
	if err != nil {
		return nil, errors.Join(f.failed("reserve "+host.Size(bytes), err), f.Close())
	}
	return f, nil
}

func (f *File) failed(doing string, err error) error {
	if named, ok := errors.AsType[*fs.PathError](err); ok {
		err = named.Err
	}
	if err == nil {
		return nil
	}
	return &Error{doing, f.dir, err}
}

// Read fills into from an offset on.
func (f *File) Read(offset int, into []byte) error {
	_, err := f.file.ReadAt(into, int64(offset))
	return f.failed("read the offloaded values", err)
}

// Write stores data from an offset on.
func (f *File) Write(offset int, data []byte) error {
	f.unsynced.Store(true)
	_, err := f.file.WriteAt(data, int64(offset))
	return f.failed("write the offloaded values", err)
}

// Check must come before any variable is saved. A disk may fail long after Write has returned, and a read then
// gives old bytes. Only a sync tells. It takes a nil File too.
func (f *File) Check() error {
	if f == nil || !f.unsynced.Load() {
		return nil
	}
	err := f.file.Sync()
	f.unsynced.Store(err != nil)
	return f.failed("write the offloaded values", err)
}

// Close frees the file's space. It takes a nil File too.
func (f *File) Close() error {
	if f == nil {
		return nil
	}
	return f.file.Close()
}

// fillWithZeros reserves a file's blocks where the system has no quicker way.
func fillWithZeros(file *os.File, bytes int64) (err error) {
	zeros := make([]byte, 1<<20)
	for at := int64(0); at < bytes && err == nil; at += int64(len(zeros)) {
		_, err = file.WriteAt(zeros[:min(int64(len(zeros)), bytes-at)], at)
	}
	return err
}

// Free is the bytes that a new file in a folder could have, and whether they would be in memory.
func Free(dir string) (bytes int, inMemory bool, err error) {
	var disk unix.Statfs_t
	if err = os.MkdirAll(dir, 0o777); err == nil {
		err = unix.Statfs(dir, &disk)
	}
	return int(disk.Bavail) * int(disk.Bsize), isInMemory(&disk), (&File{dir: dir}).failed("make a file", err)
}
