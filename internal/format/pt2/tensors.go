package pt2

// This file finds the values of parameters, buffers and constants, and which of them are one tensor.

import (
	"archive/zip"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"tc/internal/format/safetensors"
	"tc/internal/ir/tensor"
)

// maxConstantBytes limits the tensors outside the state_dict, which are read with the graph.
const maxConstantBytes = 256 << 20

// A Tensor is a parameter, a buffer or a constant.
type Tensor struct {
	Name  string
	Input Name // of the graph
	*Meta
	IsParameter, InStateDict bool

	Trainable bool           // requires_grad
	HasValues bool           // false if it was exported on the meta device
	TiedTo    *Tensor        // the first name of the same tensor, unless this is it
	Values    *tensor.Tensor // of one that has values, and is not in the state_dict
}

// A payload says where a tensor's values are.
type payload struct {
	Record  string `json:"path_name"`
	Pickled bool   `json:"use_pickle"`
	Meta    *Meta  `json:"tensor_meta"`
}

// payloads returns those of the weights and of the constants, by name.
func (a *archive) payloads() (map[string]payload, error) {
	all := map[string]payload{}
	for _, kind := range []string{"weights", "constants"} {
		var file struct{ Config map[string]payload }
		if err := a.decode(fmt.Sprintf("data/%s/%s_%[1]s_config.json", kind, a.model), &file); err != nil {
			return nil, err
		}
		for _, name := range slices.Sorted(maps.Keys(file.Config)) {
			p := file.Config[name]
			if p.Pickled {
				return nil, fmt.Errorf("%s is a pickle, which tc never opens: "+
					"export the model with plain tensors, not quantized ones or other subclasses", name)
			}
			if err := p.Meta.check(); err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			} else if lacking := p.Meta.Lacking(); lacking != "" {
				return nil, fmt.Errorf("%s is %s, which tc lacks", name, lacking)
			}
			p.Record = "data/" + kind + "/" + p.Record
			if a.records[p.Record] == nil {
				return nil, fmt.Errorf("it has no %s, which should hold %s", p.Record, name)
			}
			all[name] = p
		}
	}
	return all, nil
}

func (a *archive) hasValues(p payload) bool {
	return a.records[p.Record].UncompressedSize64 > 0 || p.Meta.Example().Elements() == 0
}

func (a *archive) describeTensors(m *Model) error {
	payloads, err := a.payloads()
	if err != nil {
		return err
	}
	first, room := map[string]*Tensor{}, maxConstantBytes
	for _, t := range m.Tensors {
		p, ok := payloads[t.Name]
		if !ok || p.Meta.DType != t.DType || !slices.Equal(p.Meta.Example(), t.Example()) {
			return fmt.Errorf("it has no tensor %s of the type that its graph takes", t.Name)
		}
		t.Trainable, t.HasValues = p.Meta.RequiresGrad, a.hasValues(p)
		place := fmt.Sprint(p.Record, p.Meta.Example(), p.Meta.Offset, p.Meta.runs(), t.IsParameter)
		if t.HasValues && t.Example().Elements() > 0 {
			t.TiedTo, first[place] = first[place], cmp.Or(first[place], t)
		}
		if t.InStateDict || !t.HasValues || t.TiedTo != nil {
			continue
		}
		dtype, _ := t.DType.DType()
		if room -= dtype.Computed().Bytes(t.Example().Elements()); room < 0 {
			return fmt.Errorf("with %s, the tensors outside its state_dict take more than the limit of %d MiB: "+
				"make it a part of the model", t.Name, maxConstantBytes>>20)
		}
		entry, err := a.entry(t.Name, p)
		if err != nil {
			return err
		}
		values, err := safetensors.Over("its constants", nil, []*safetensors.Entry{entry}).Entries[0].
			Read(dtype.Computed())
		if err != nil {
			return err
		}
		t.Values = &values
	}
	return nil
}

// FindTies ties the parameters that have no values, and so no place that they could share. Export gives the graph a
// tied tensor under only one of its names. So a parameter that nothing reads is tied, if its own module reads
// another module's of the same type instead.
func (m *Model) FindTies() {
	byInput := map[Name]*Tensor{}
	for _, t := range m.Tensors {
		byInput[t.Input] = t
	}
	read, borrowed := map[*Tensor]bool{}, map[string][]*Tensor{}
	m.Graph.Walk(func(_ *Graph, n *Node) {
		for _, in := range n.Inputs {
			for _, leaf := range Leaves(in.Arg) {
				name, _ := leaf.(Name)
				if t := byInput[name]; t != nil && t.IsParameter {
					read[t] = true
					if !strings.HasPrefix(t.Name, n.Module()+".") && n.Module() != "" {
						borrowed[n.Module()] = append(borrowed[n.Module()], t)
					}
				}
			}
		}
	})
	for _, t := range m.Tensors {
		if t.HasValues || read[t] || !t.IsParameter {
			continue
		}
		others := borrowed[t.Name[:max(strings.LastIndexByte(t.Name, '.'), 0)]]
		if i := slices.IndexFunc(others, t.hasTypeOf); i >= 0 {
			m.Tie(t, others[i])
		}
	}
}

func (t *Tensor) hasTypeOf(other *Tensor) bool {
	return t.IsParameter == other.IsParameter && t.DType == other.DType && slices.Equal(t.Example(), other.Example())
}

// Tie makes two tensors one, and reports whether their types allow that.
func (m *Model) Tie(a, b *Tensor) bool {
	if !a.hasTypeOf(b) {
		return false
	}
	a, b = cmp.Or(a.TiedTo, a), cmp.Or(b.TiedTo, b)
	var first *Tensor
	for _, t := range m.Tensors {
		if t == a || t == b || t.TiedTo == a || t.TiedTo == b {
			t.TiedTo, first = first, cmp.Or(first, t)
		}
	}
	return true
}

// OpenWeights opens the tensors of an archive that have values, as if they were a safetensors file's.
func OpenWeights(path string) (*safetensors.File, error) {
	a, file, err := open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", path, err)
	}
	entries, err := a.entries()
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot read %s: %w", path, err), file.Close())
	}
	return safetensors.Over(path, file, entries), nil
}

func (a *archive) entries() (entries []*safetensors.Entry, err error) {
	payloads, err := a.payloads()
	for _, name := range slices.Sorted(maps.Keys(payloads)) {
		if a.hasValues(payloads[name]) {
			entry, err := a.entry(name, payloads[name])
			if err != nil {
				return nil, err
			}
			entries = append(entries, entry)
		}
	}
	return entries, err
}

// entry reads a tensor in row-major order. Its record is the whole storage of which it is a view.
func (a *archive) entry(name string, p payload) (*safetensors.Entry, error) {
	e := &safetensors.Entry{Name: name, DType: scalarTypes[p.Meta.DType].stored, Shape: p.Meta.Example()}
	record, width := a.records[p.Record], int64(e.DType.Size())
	size := int64(e.Shape.Elements()) * width
	if size == 0 {
		e.Raw = io.NewSectionReader(bytes.NewReader(nil), 0, 0)
		return e, nil
	}
	start, err := record.DataOffset()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p.Record, err)
	}
	if record.Method != zip.Store {
		return nil, fmt.Errorf("%s is compressed, and PyTorch writes tensors as they are: use `zip -0`", p.Record)
	}
	offset, runs := p.Meta.Offset.Example, p.Meta.runs()
	extent, valid := 1.0, offset >= 0 // as a float, which cannot overflow
	for _, r := range runs {
		extent, valid = extent+float64(r.count-1)*float64(r.stride), valid && r.stride >= 0
	}
	if !valid || (float64(offset)+extent)*float64(width) > float64(min(record.UncompressedSize64, 1<<50)) {
		return nil, fmt.Errorf("%s reaches outside %s", name, p.Record)
	}
	e.Raw = io.NewSectionReader(a.file, start+int64(offset)*width, int64(extent)*width)
	if !p.Meta.IsContiguous() {
		e.Raw = io.NewSectionReader(&strided{storage: e.Raw, runs: runs, width: int(width)}, 0, size)
	}
	return e, nil
}

// A strided reads whole elements of a tensor that is not contiguous, such as a channels-last filter. It holds the
// storage in memory from its first read until it has given the last element.
type strided struct {
	storage *io.SectionReader
	runs    []run
	width   int
	data    []byte
}

func (s *strided) ReadAt(into []byte, offset int64) (_ int, err error) {
	if s.data == nil {
		if s.data, err = io.ReadAll(io.NewSectionReader(s.storage, 0, s.storage.Size())); err != nil {
			return 0, err
		}
	}
	if int64(len(s.data)) < s.storage.Size() {
		return 0, io.ErrUnexpectedEOF
	}
	place := 0
	for i := 0; i < len(into); i += s.width {
		rest := (int(offset) + i) / s.width
		place = 0
		for _, r := range slices.Backward(s.runs) {
			place, rest = place+rest%r.count*r.stride*s.width, rest/r.count
		}
		copy(into[i:], s.data[place:][:s.width])
	}
	if place+s.width == len(s.data) {
		s.data = nil
	}
	return len(into), nil
}
