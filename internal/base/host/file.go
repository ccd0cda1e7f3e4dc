package host

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
)

// Replace writes a file beside the old one, syncs it, then renames it. Whatever fails, and whenever
// the machine stops, the path holds all of the old content or all of the new.
func Replace(path string, write func(io.Writer) error) error {
	draft := path + ".part"
	err := create(draft, write)
	if err == nil {
		err = os.Rename(draft, path)
	}
	if err != nil {
		_ = os.Remove(draft)
		return WriteError(path, err)
	}
	// Not every file system can sync a folder, and the file is whole either way.
	if folder, err := os.Open(filepath.Dir(path)); err == nil {
		_ = errors.Join(folder.Sync(), folder.Close())
	}
	return nil
}

// create writes a new file, and syncs it.
func create(path string, write func(io.Writer) error) error {
	const bufferBytes = 64 << 10
	_ = os.Remove(path) // a killed process may have left one
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	buffer := bufio.NewWriterSize(file, bufferBytes)
	if err = write(buffer); err == nil {
		err = buffer.Flush()
	}
	if err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// MayReplace reports whether nothing would be lost by writing a file of some kind to the path: it holds nothing,
// or a file that starts as that kind does. start is a regular expression.
func MayReplace(path, start string) bool {
	const headBytes = 512
	info, err := os.Stat(path)
	if err != nil {
		return true // writing will say what is wrong, if anything is
	}
	if !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	head, err := io.ReadAll(io.LimitReader(file, headBytes))
	return err == nil && (len(head) == 0 || regexp.MustCompile("^(?:"+start+")").Match(head))
}

// SameContent reports whether two files can be read, and have the same bytes.
func SameContent(a, b string) bool {
	x, errA := digest(a)
	y, errB := digest(b)
	return errA == nil && errB == nil && bytes.Equal(x, y)
}

func digest(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return sum.Sum(nil), err
}

// WriteError describes a failure to write a file, without the name of the system call. It returns nil for nil.
func WriteError(path string, err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write %s: %w", path, err)
}
