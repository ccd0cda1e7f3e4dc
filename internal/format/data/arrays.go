package data

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"tc/internal/format/safetensors"
)

// maxZipDirectory limits the list of an .npz file's members, which is read whole.
const maxZipDirectory = 1 << 20

// A catalog opens arrays by name. Those that no field asks for are never touched.
type catalog map[string]func() (array, error)

func (s *fileSource) openArrays() error {
	arrays, err := s.listArrays(s.spec.Path)
	if err != nil {
		return err
	}
	for _, f := range s.fields {
		open := arrays[f.Name]
		if open == nil {
			return fmt.Errorf("%s has no array for input %s; it has %s", s.spec.Path, f.Name,
				listNames(slices.Sorted(maps.Keys(arrays))))
		}
		a, err := open()
		if err != nil {
			return fmt.Errorf("%s: array %s: %w", s.spec.Path, f.Name, err)
		}
		a.name = fmt.Sprintf("%s: array %s", s.spec.Path, f.Name)
		if err := s.addColumn(a, f); err != nil {
			return err
		}
	}
	return nil
}

// listNames shows the first and the last few of many names.
func listNames(names []string) string {
	const shown = 6
	if len(names) == 0 {
		return "none"
	}
	if len(names) > 2*shown {
		return listNames(names[:shown]) + ", ..., " + listNames(names[len(names)-shown:])
	}
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = fmt.Sprintf("%.40q", name)
	}
	return strings.Join(quoted, ", ")
}

func (s *fileSource) listArrays(path string) (catalog, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return s.listFolder(path)
	}
	file, err := s.openFile(path)
	if err != nil {
		return nil, err
	}
	switch head := peek(file, 8); {
	case bytes.HasPrefix(head, []byte(npyMagic)):
		name := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
		return catalog{name: func() (array, error) { return openNPY(file) }}, nil
	case bytes.HasPrefix(head, []byte(zipMagic)) || strings.EqualFold(filepath.Ext(path), ".npz"):
		return listNPZ(path, file)
	}
	return s.listSafetensors(path)
}

func (s *fileSource) listFolder(path string) (catalog, error) {
	entries, err := os.ReadDir(path)
	arrays := catalog{}
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), ".npy"); ok {
			arrays[name] = func() (array, error) {
				file, err := s.openFile(filepath.Join(path, entry.Name()))
				if err != nil {
					return array{}, err
				}
				return openNPY(file)
			}
		}
	}
	return arrays, err
}

func (s *fileSource) listSafetensors(path string) (catalog, error) {
	file, err := safetensors.Open(path)
	if err != nil {
		return nil, err
	}
	s.open = append(s.open, file)
	arrays := catalog{}
	for _, e := range file.Entries {
		arrays[e.Name] = func() (array, error) { return array{dtype: e.DType, shape: e.Shape, data: e.Raw}, nil }
	}
	return arrays, nil
}

const zipMagic = "PK\x03\x04"

func listNPZ(path string, file *io.SectionReader) (catalog, error) {
	directory := &rationed{file, maxZipDirectory}
	archive, err := zip.NewReader(directory, file.Size())
	if err != nil {
		return nil, fmt.Errorf("%s: not an .npz file, or one that is cut short: %w", path, err)
	}
	directory.left = math.MaxInt
	arrays := catalog{}
	for _, member := range archive.File {
		name, ok := strings.CutSuffix(member.Name, ".npy")
		if !ok {
			continue
		}
		arrays[name] = func() (array, error) {
			// A large member is read in place, at the price of its checksum.
			if member.Method == zip.Store && member.UncompressedSize64 > spoolMemory {
				offset, err := member.DataOffset()
				if err != nil {
					return array{}, err
				}
				size := min(member.UncompressedSize64, uint64(max(file.Size()-offset, 0)))
				return openNPY(io.NewSectionReader(file, offset, int64(size)))
			}
			stream, err := member.Open()
			if err != nil {
				return array{}, err
			}
			a, err := readNPYHeader(stream)
			a.stream = stream
			return a, err
		}
	}
	return arrays, nil
}

// rationed fails once it has given so many bytes.
type rationed struct {
	io.ReaderAt
	left int
}

func (r *rationed) ReadAt(p []byte, offset int64) (int, error) {
	r.left -= len(p)
	if r.left < 0 {
		return 0, fmt.Errorf("its list of members is over the limit of %d MiB", maxZipDirectory>>20)
	}
	return r.ReaderAt.ReadAt(p, offset)
}
