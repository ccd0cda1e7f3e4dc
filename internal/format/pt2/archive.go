// Package pt2 reads the archives that torch.export.save writes. The format is defined by PyTorch's
// torch/export/pt2_archive/_package.py and torch/_export/serde/schema.py. Nothing is ever unpickled.
package pt2

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
)

// The versions that this package reads. PyTorch raises a schema's minor version only for a compatible change.
const (
	archiveVersion = "0"
	schemaMajor    = 8
)

// Limits on what an archive may hold.
const (
	maxJSONBytes = 128 << 20
	maxNesting   = 16 // of graphs inside graphs
)

// An archive is an open .pt2 file.
type archive struct {
	file    io.ReaderAt
	records map[string]*zip.File // by name, without the top folder
	model   string               // the name of its exported program
}

// open returns the file as well, which the caller must close unless there is an error.
func open(path string) (*archive, *os.File, error) {
	info, err := os.Stat(path)
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, nil, failed.Err
	} else if !info.Mode().IsRegular() {
		return nil, nil, errors.New("it is a folder, a pipe or a device")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	a, err := newArchive(file, info.Size())
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	return a, file, nil
}

func newArchive(file io.ReaderAt, size int64) (*archive, error) {
	z, err := zip.NewReader(file, size)
	if err != nil {
		return nil, fmt.Errorf("it is cut short, or is not what torch.export.save writes: %w", err)
	}
	a := &archive{file: file, records: map[string]*zip.File{}}
	var models []string
	for _, record := range z.File {
		_, name, _ := strings.Cut(record.Name, "/")
		a.records[name] = record
		if model, ok := strings.CutPrefix(name, "models/"); ok && strings.HasSuffix(model, ".json") {
			models = append(models, strings.TrimSuffix(model, ".json"))
		}
	}
	if err := a.checkFormat(); err != nil {
		return nil, err
	}
	switch {
	case slices.Contains(models, "model"):
		a.model = "model"
	case len(models) == 1:
		a.model = models[0]
	default:
		return nil, fmt.Errorf("it has %d exported programs, and none is called \"model\"", len(models))
	}
	if a.records["data/weights/"+a.model+".pt"] != nil {
		return nil, errors.New("its weights are a pickle, as older versions wrote them: " + saveAgain)
	}
	return a, nil
}

const saveAgain = "export it again with PyTorch 2.10 or later"

func (a *archive) checkFormat() error {
	if a.records["data.pkl"] != nil {
		return errors.New("it is a pickle from torch.save or torch.jit.save, which has no graph that tc can read: " +
			"write it with torch.export.save(torch.export.export(model, example), path)")
	}
	if a.records["archive_format"] == nil {
		return errors.New("it is a zip file, but not a PT2 archive: " + saveAgain)
	}
	for _, known := range [][2]string{
		{"archive_format", "pt2"}, {"archive_version", archiveVersion}, {"byteorder", "little"},
	} {
		if text, err := a.read(known[0]); err != nil {
			return err
		} else if string(text) != known[1] {
			return fmt.Errorf("its %s is %.20q, and tc reads only %q", known[0], text, known[1])
		}
	}
	return nil
}

// read returns a record of text, whose checksum it checks.
func (a *archive) read(name string) ([]byte, error) {
	record := a.records[name]
	if record == nil {
		return nil, fmt.Errorf("it has no %s", name)
	}
	if record.UncompressedSize64 > maxJSONBytes {
		return nil, fmt.Errorf("its %s is larger than the limit of %d MiB", name, maxJSONBytes>>20)
	}
	r, err := record.Open()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	defer r.Close()
	text, err := io.ReadAll(r)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return text, nil
}

// decode reads a record of JSON.
func (a *archive) decode(name string, into any) error {
	text, err := a.read(name)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, into); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}
