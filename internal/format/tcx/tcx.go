// Package tcx reads and writes compiled programs. A .tcx is a zip file of a program's sources, the
// options that it was compiled with, and the machine code of its kernels. It holds no plan: a plan
// is a function of the rest, so it is made again on loading.
package tcx

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"tc/internal/base/host"
)

// Version is the version of the file format.
const Version = 1

// Limits on an archive, far above real use.
const (
	maxEntries  = 20_000
	maxListing  = 4 << 20 // bytes of the zip file's directory
	maxManifest = 16 << 20
	maxContent  = 256 << 20
)

const (
	manifestName = "manifest.json"
	sourcesDir   = "sources/"
	objectsName  = "objects.bin"
)

// An Archive is the content of a .tcx.
type Archive struct {
	Manifest
	Sources map[string][]byte // by their path from the main source's folder, with slashes
	Objects []byte            // machine code, in the back end's own format
}

// A Manifest says how the program was compiled, and where.
type Manifest struct {
	Version  int    `json:"version"`
	Compiler string `json:"compiler"`

	Main    string            `json:"main"`
	Set     map[string]string `json:"set"`
	Options map[string]string `json:"options"` // by the name of their flag

	// Folders are two paths to the main source's folder at compile time: relative to the archive, and absolute.
	Folders []string `json:"folders"`
	// Needs are the data, weights and tokenizers, by their path from the main source's folder.
	Needs []string `json:"needs"`
}

// stored is the manifest as it is in the file. The sources' zip entries are numbered, since a path may contain "..".
type stored struct {
	Manifest
	Sources []string `json:"sources"`
}

// isValid reports whether the main source is a plain file name among the sources, and they could all be in
// a zip file of so many entries.
func (s *stored) isValid(entries int) bool {
	plainName := filepath.IsLocal(s.Main) && filepath.Base(s.Main) == s.Main
	return plainName && slices.Contains(s.Sources, s.Main) && len(s.Sources) <= entries
}

// Write replaces the file at path. Equal archives give equal bytes.
func (a *Archive) Write(path string) error {
	s := stored{a.Manifest, slices.Sorted(maps.Keys(a.Sources))}
	s.Version = Version
	manifest, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	entries := map[string][]byte{manifestName: manifest, objectsName: a.Objects}
	for i, name := range s.Sources {
		entries[sourceEntry(i)] = a.Sources[name]
	}
	return host.Replace(path, func(w io.Writer) error {
		archive := zip.NewWriter(w)
		for _, name := range slices.Sorted(maps.Keys(entries)) {
			entry, err := archive.Create(name)
			if err == nil {
				_, err = entry.Write(entries[name])
			}
			if err != nil {
				return err
			}
		}
		return archive.Close()
	})
}

func sourceEntry(i int) string { return fmt.Sprintf("%s%d.tl", sourcesDir, i) }

// Read reads and checks the file at path.
func Read(path string) (*Archive, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w", path, errors.Unwrap(err))
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	a, err := parse(file, info.Size())
	if err != nil {
		return nil, fmt.Errorf("%s is not a program that this tc can run: %w; make it again with tc compile", path, err)
	}
	return a, nil
}

// A limitedReader fails after a number of bytes, so that a huge zip directory cannot exhaust memory.
type limitedReader struct {
	io.ReaderAt
	left int
}

func (r *limitedReader) ReadAt(p []byte, offset int64) (int, error) {
	r.left -= len(p)
	if r.left < 0 {
		return 0, errors.New("it is too large")
	}
	return r.ReaderAt.ReadAt(p, offset)
}

// parse reads a zip file, within the limits on an archive.
func parse(file io.ReaderAt, size int64) (*Archive, error) {
	reader := &limitedReader{file, maxListing}
	archive, err := zip.NewReader(reader, size)
	if err != nil {
		return nil, err
	}
	reader.left = 2 * maxContent // the directory has been read; the rest is for the entries
	if len(archive.File) > maxEntries {
		return nil, fmt.Errorf("it has more than %d entries", maxEntries)
	}
	entries, room := map[string]*zip.File{}, uint64(maxContent)
	for _, entry := range archive.File {
		if entry.UncompressedSize64 > room || entry.Name == manifestName && entry.UncompressedSize64 > maxManifest {
			return nil, fmt.Errorf("its entry %q is too large", entry.Name)
		}
		if !fs.ValidPath(entry.Name) || entries[entry.Name] != nil {
			return nil, fmt.Errorf("it has an entry named %q", entry.Name)
		}
		entries[entry.Name], room = entry, room-entry.UncompressedSize64
	}
	return unpack(entries)
}

func unpack(entries map[string]*zip.File) (*Archive, error) {
	text, err := read(entries, manifestName)
	if err != nil {
		return nil, err
	}
	var s stored
	if err := json.Unmarshal(text, &s); s.Version != Version && s.Version != 0 {
		return nil, fmt.Errorf("it is in version %d of the format, not %d", s.Version, Version)
	} else if err != nil || s.Version == 0 || !s.isValid(len(entries)) {
		return nil, errors.New("its manifest is damaged")
	}
	a := &Archive{s.Manifest, map[string][]byte{}, nil}
	for i, name := range s.Sources {
		if a.Sources[name], err = read(entries, sourceEntry(i)); err != nil {
			return nil, err
		}
	}
	a.Objects, err = read(entries, objectsName)
	return a, err
}

// read returns an entry's content. The zip reader refuses one that is longer than it claims, or has a wrong checksum.
func read(entries map[string]*zip.File, name string) ([]byte, error) {
	if entries[name] == nil {
		return nil, fmt.Errorf("it has no %s", name)
	}
	entry, err := entries[name].Open()
	if err != nil {
		return nil, err
	}
	defer entry.Close()
	return io.ReadAll(entry)
}
