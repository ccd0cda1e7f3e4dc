// Package safetensors reads and writes Hugging Face's tensor files, a piece at a time.
package safetensors

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"tc/internal/ir/tensor"
)

// pieceBytes is how much of a tensor is in host memory at once.
const pieceBytes = 1 << 20

// A File is an open safetensors file, or all the shards of an index.
type File struct {
	Entries  []*Entry // sorted by name
	Metadata map[string]string
	shards   []*os.File
}

// An Entry is a tensor that has not been read yet.
type Entry struct {
	Name  string
	DType DType
	Shape tensor.Shape
	Raw   *io.SectionReader // the stored bytes
	path  string
}

// Open reads the header of a safetensors file, or those of the shards that a .json index names.
// A folder stands for the model.safetensors or the model.safetensors.index.json in it.
func Open(path string) (*File, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, "model.safetensors")
		if _, err := os.Stat(path + ".index.json"); err == nil {
			path += ".index.json"
		}
	}
	f := &File{Metadata: map[string]string{}}
	var err error
	if strings.HasSuffix(path, ".json") {
		err = f.addIndex(path)
	} else {
		f.Entries, err = f.addShard(path)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	slices.SortFunc(f.Entries, func(a, b *Entry) int { return strings.Compare(a.Name, b.Name) })
	return f, nil
}

func (f *File) addShard(path string) ([]*Entry, error) {
	shard, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f.shards = append(f.shards, shard)
	info, err := shard.Stat()
	if err != nil {
		return nil, err
	}
	entries, metadata, err := readHeader(shard, info.Size())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for _, e := range entries {
		e.path = path
		if err := e.readNote(metadata); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	maps.Copy(f.Metadata, metadata)
	return entries, nil
}

// addIndex opens every shard that an index names, and adds the tensors that the index assigns to each.
func (f *File) addIndex(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	var index struct {
		Shards stringMap `json:"weight_map"`
	}
	if err := json.NewDecoder(io.LimitReader(file, maxHeaderBytes)).Decode(&index); err != nil {
		return fmt.Errorf("%s: not a safetensors index of at most %d MiB: %w", path, maxHeaderBytes>>20, err)
	}
	if len(index.Shards) == 0 {
		return fmt.Errorf("%s: not a safetensors index: it has no weight_map", path)
	}
	missing := maps.Clone(index.Shards)
	for _, shard := range slices.Compact(slices.Sorted(maps.Values(index.Shards))) {
		if !filepath.IsLocal(shard) {
			return fmt.Errorf("%s: the shard %q is outside the index's folder", path, shard)
		}
		entries, err := f.addShard(filepath.Join(filepath.Dir(path), shard))
		if err != nil {
			return err
		}
		for _, e := range entries {
			if index.Shards[e.Name] == shard {
				f.Entries = append(f.Entries, e)
				delete(missing, e.Name)
			}
		}
	}
	if len(missing) > 0 {
		name := slices.Min(slices.Collect(maps.Keys(missing)))
		return fmt.Errorf("%s: %q should be in %s, but is not", path, name, missing[name])
	}
	return nil
}

// Lookup returns the entry of that name, or nil.
func (f *File) Lookup(name string) *Entry {
	i, found := slices.BinarySearchFunc(f.Entries, name, func(e *Entry, name string) int {
		return strings.Compare(e.Name, name)
	})
	if !found {
		return nil
	}
	return f.Entries[i]
}

// Close releases the file. Its entries can no longer be read.
func (f *File) Close() (err error) {
	for _, shard := range f.shards {
		err = errors.Join(err, shard.Close())
	}
	return err
}

// CopyTo writes the tensor to w as elements of the given type, in pieces of whole blocks and
// at most 1 MiB. A value that the type cannot hold is an error.
func (e *Entry) CopyTo(w io.Writer, as tensor.DType) error {
	if !e.isSupported() {
		return fmt.Errorf("%s: %q has the element type %s, which is not supported", e.path, e.Name, e.DType)
	}
	total := e.Shape.Elements()
	piece := min(total, pieceBytes/max(e.DType.Size(), tensor.F32.Size()))
	c := converter{e.DType, as, make([]byte, e.DType.bytes(piece)), make([]byte, as.Computed().Bytes(piece))}
	for first := 0; first < total; first += piece {
		n := min(piece, total-first)
		if _, err := e.Raw.ReadAt(c.stored[:e.DType.bytes(n)], int64(e.DType.bytes(first))); err != nil {
			return fmt.Errorf("%s: reading %q: %w", e.path, e.Name, err)
		}
		converted, bad := c.convert(n)
		if bad != nil {
			return fmt.Errorf("%s: element %d of %q: %w", e.path, first+bad.Index, e.Name, bad)
		}
		if _, err := w.Write(converted); err != nil {
			return err
		}
	}
	return nil
}

func (e *Entry) isSupported() bool { return e.DType.bytes(1) > 0 }

// Read returns the whole tensor in host memory, as elements of the given type.
func (e *Entry) Read(as tensor.DType) (tensor.Tensor, error) {
	var data bytes.Buffer
	if e.isSupported() { // only then has the shape been checked against the file's size
		data.Grow(as.Bytes(e.Shape.Elements()))
	}
	err := e.CopyTo(&data, as)
	return tensor.Tensor{Type: tensor.Type{DType: as, Shape: e.Shape}, Data: data.Bytes()}, err
}
