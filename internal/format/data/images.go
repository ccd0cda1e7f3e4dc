package data

// This file is data.images: a folder with a folder of images for each class.

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/dustin/go-humanize/english"

	"tc/internal/format/picture"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/internal/program"
)

// Limits on a folder of images. Its list of files is in memory.
const (
	maxImages = 1 << 24
	maxDepth  = 16 // which also ends a loop of links
)

type imageSource struct {
	*fileSource
	images  []imageFile // of the chosen part
	skipped []string    // the files that are not images
	found   int
}

type imageFile struct {
	name  string // within the source's folder
	class int
}

func (s *fileSource) openImages() (Source, error) {
	m := &imageSource{fileSource: s}
	if err := m.checkFields(); err != nil {
		return nil, fmt.Errorf("%s: %w", s.spec.Path, err)
	}
	if err := m.list(); err != nil {
		return nil, err
	}
	m.length = len(m.images)
	if err := m.checkEnough(); err != nil {
		return nil, err
	}
	// Reading the headers finds most broken files before training starts.
	return m, inParallel(len(m.images), func(i int) error { return picture.Check(m.path(i)) })
}

func (m *imageSource) checkFields() error {
	want := tensor.Type{DType: tensor.U8, Shape: tensor.Shape{m.batch, 3, m.spec.Height, m.spec.Width}}
	for _, f := range m.fields {
		if f.Name == "x" && !f.Equal(want) {
			return fmt.Errorf("its images are %v, but input x is %v", want, f.Type)
		} else if f.Name == "y" && f.Shape[1:].Elements() != 1 {
			return fmt.Errorf("an image has one class, but input y is %v", f.Type)
		}
	}
	return nil
}

func (m *imageSource) path(i int) string { return filepath.Join(m.spec.Path, m.images[i].name) }

// list finds the images of the chosen part, by class and then by name.
func (m *imageSource) list() error {
	loose, folders, err := m.entries("")
	if err != nil {
		return err
	}
	y := slices.IndexFunc(m.fields, func(f graph.Field) bool { return f.Name == "y" })
	numbers := make([]int, len(folders))
	switch {
	case y < 0:
		m.take(loose, 0)
	case folders == nil:
		return fmt.Errorf("%s has no folders, but input y needs one for each class", m.spec.Path)
	case loose != nil:
		return fmt.Errorf("%s is in no class's folder; move it into one, or out of %s",
			filepath.Join(m.spec.Path, loose[0]), m.spec.Path)
	default:
		if numbers, err = m.number(folders, m.fields[y]); err != nil {
			return fmt.Errorf("%s: %w", m.spec.Path, err)
		}
	}
	for i, folder := range folders {
		names, err := m.beneath(folder, 1)
		if err != nil {
			return err
		}
		if names == nil && y >= 0 && m.Training {
			return fmt.Errorf("%s has no JPEG, PNG or WebP image", filepath.Join(m.spec.Path, folder))
		}
		m.take(names, numbers[i])
	}
	m.describe(y >= 0)
	return nil
}

// number gives each class's folder its number.
func (m *imageSource) number(folders []string, y graph.Field) (numbers []int, err error) {
	names := newTally()
	names.unit, names.words = "folder", len(folders)
	for i, folder := range folders {
		if other := names.firstLine[className(folder)]; other > 0 {
			return nil, fmt.Errorf("the folders %q and %q would be one class", folders[other-1], folder)
		}
		names.firstLine[className(folder)] = i + 1
	}
	named, err := m.Schema.classesFor(m.spec.Path, names)
	for i := 0; err == nil && i < len(folders); i++ {
		number, unknown := named.number(folders[i])
		if err := cmp.Or(unknown, checkFits(number, y)); err != nil {
			return nil, fmt.Errorf("the folder %q %w", folders[i], err)
		}
		numbers = append(numbers, int(number))
	}
	return numbers, err
}

// entries lists the images and the folders that are directly in a folder of the source, sorted.
func (m *imageSource) entries(folder string) (images, folders []string, err error) {
	entries, err := os.ReadDir(filepath.Join(m.spec.Path, folder))
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, nil, fmt.Errorf("cannot list the folder %s: %w", failed.Path, failed.Err)
	}
	for _, entry := range entries {
		name, isFolder := filepath.Join(folder, entry.Name()), entry.IsDir()
		if entry.Type()&fs.ModeSymlink != 0 {
			info, err := os.Stat(filepath.Join(m.spec.Path, name))
			isFolder = err == nil && info.IsDir()
		}
		if m.found++; m.found > maxImages {
			return nil, nil, fmt.Errorf("%s has more than the limit of %d files", m.spec.Path, maxImages)
		}
		switch lower := strings.ToLower(entry.Name()); {
		case lower[0] == '.' || lower == "thumbs.db" || lower == "desktop.ini" || lower == "__macosx":
		case isFolder:
			folders = append(folders, name)
		case slices.Contains([]string{".jpg", ".jpeg", ".jfif", ".png", ".webp"}, filepath.Ext(lower)):
			images = append(images, name)
		default:
			m.skipped = append(m.skipped, name)
		}
	}
	return images, folders, err
}

// beneath lists the images in a folder, and then those in each folder within it.
func (m *imageSource) beneath(folder string, depth int) ([]string, error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("%s is more than the limit of %d folders deep",
			filepath.Join(m.spec.Path, folder), maxDepth)
	}
	images, folders, err := m.entries(folder)
	for i := 0; err == nil && i < len(folders); i++ {
		var more []string
		more, err = m.beneath(folders[i], depth+1)
		images = append(images, more...)
	}
	return images, err
}

// take adds the chosen part of a class's images. The last are held out, but never all.
func (m *imageSource) take(names []string, class int) {
	kept := max(len(names)-m.heldOut(len(names)), min(len(names), 1))
	switch m.spec.Part {
	case program.TrainPart:
		names = names[:kept]
	case program.HoldoutPart:
		names = names[kept:]
	}
	for _, name := range names {
		m.images = append(m.images, imageFile{name, class})
	}
}

func (m *imageSource) describe(hasClasses bool) {
	text := fmt.Sprintf("%s: %s%s", m.spec.Path, english.Plural(len(m.images), "image", ""), partPhrases[m.spec.Part])
	if hasClasses && m.spec.Part != program.HoldoutPart {
		text += "; the classes are " + listNames(m.Schema.Classes)
	}
	m.notes = append(m.notes, text)
	if m.skipped != nil {
		m.notes = append(m.notes, fmt.Sprintf("%s: skipped %s not named as JPEG, PNG or WebP: %s",
			m.spec.Path, english.Plural(len(m.skipped), "file", ""), listNames(m.skipped)))
	}
	m.skipped = nil
}

func (m *imageSource) Fill(k int, buffers [][]byte) (int, error) {
	rows := m.rowsOf(k)
	return rows, inParallel(rows, func(row int) error {
		record := m.record(k, row)
		for i, f := range m.fields {
			size := f.Bytes() / m.batch
			out := buffers[i][row*size : (row+1)*size]
			if f.Name == "y" {
				tensor.Tensor{Type: f.Type, Data: out}.Set(0, float64(m.images[record].class))
			} else if err := picture.Read(out, m.path(record), m.spec.Height, m.spec.Width); err != nil {
				return err
			}
		}
		return nil
	})
}

// inParallel does n pieces of work on all cores. Of several errors it returns the first piece's, whatever the timing.
func inParallel(n int, do func(i int) error) error {
	workers := runtime.GOMAXPROCS(0)
	var group sync.WaitGroup
	failedAt, failures := slices.Repeat([]int{n}, workers), make([]error, workers)
	for worker := range workers {
		group.Go(func() {
			for i := worker; i < n; i += workers {
				if failures[worker] = do(i); failures[worker] != nil {
					failedAt[worker] = i
					break
				}
			}
		})
	}
	group.Wait()
	return failures[slices.Index(failedAt, slices.Min(failedAt))]
}

func (m *imageSource) Where(k, row int) string { return m.path(m.record(k, row)) }

// Fingerprint sees each file's name, class and size.
func (m *imageSource) Fingerprint() (uint32, error) {
	sum := crc32.NewIEEE()
	for i, image := range m.images {
		info, err := os.Stat(m.path(i))
		if err != nil {
			return 0, err
		}
		_, _ = fmt.Fprintln(sum, filepath.ToSlash(image.name), image.class, info.Size())
	}
	return sum.Sum32(), nil
}
