package lsp

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"tc/internal/base/cache"
	"tc/internal/base/diag"
	"tc/internal/base/host"
)

// A library is the folder where the standard library, which is inside tc, is copied for an editor to
// show. It is "" if there is nowhere to write.
type library string

func findLibrary() library {
	folder := cache.Open().Dir()
	if absolute, err := filepath.Abs(folder); err == nil && folder != "" {
		return library(filepath.Join(absolute, "stdlib"))
	}
	return ""
}

func (l library) holds(path string) bool { return filepath.Dir(path) == string(l) }

// export copies a file of the standard library into the folder, unless it is there already.
func (l library) export(file *diag.File) (path string, err error) {
	if l == "" {
		return "", errors.New("there is no folder to copy the standard library to; set TC_CACHE")
	}
	path = filepath.Join(string(l), filepath.Base(file.Name))
	if old, _ := os.ReadFile(path); string(old) == file.Text {
		return path, nil
	}
	if err := os.MkdirAll(string(l), 0o700); err != nil {
		return "", host.WriteError(path, err)
	}
	err = host.Replace(path, func(w io.Writer) error {
		_, err := io.WriteString(w, file.Text)
		return err
	})
	if err != nil {
		return "", err
	}
	return path, os.Chmod(path, 0o400) // read-only, since editing the copy would change nothing
}
