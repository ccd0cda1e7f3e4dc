package train

import (
	"io"
	"os"
	"slices"

	"tc/internal/base/diag"
	"tc/internal/base/host"
	"tc/internal/driver"
	"tc/internal/format/safetensors"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/internal/program"
)

// outputs gathers the tensors of one evaluation on disk, since together they may exceed memory. Call add for
// each batch, then save, and close in any case. An output with Last keeps only the final batch.
type outputs struct {
	folder *folder
	spools []*spool
}

// A spool holds the rows of one output so far, in a temporary file that is already unlinked.
type spool struct {
	name string
	tensor.Type
	file *os.File
}

// checkOutputs makes sure that the outputs of one kind of batch can be joined to those of the others.
func checkOutputs(block *program.Block, variant *program.Variant) error {
	for _, i := range resultsOf(variant.Graph, graph.Output) {
		short := variant.Results[i]
		for _, j := range resultsOf(block.Main().Graph, graph.Output) {
			full := block.Main().Results[j]
			if full.Name != short.Name || full.Last {
				continue
			}
			a, b := withRowAxis(full.Node.Type), withRowAxis(short.Node.Type)
			if variant.Length > 0 && !slices.Equal(a.Shape[1:], b.Shape[1:]) {
				d := diag.Errorf(full.Span, "output %s is %v, and %v at length %d, "+
					"which cannot be joined along the first axis",
					full.Name, full.Node.Type, short.Node.Type, variant.Length)
				return d.WithHelp("pad it to one length, or give this block a source without `lengths`")
			}
			if a.DType != b.DType || !slices.Equal(a.Shape[1:], b.Shape[1:]) {
				d := diag.Errorf(full.Span, "output %s is %v for a full batch and %v for the short last one, "+
					"which cannot be joined along the first axis", full.Name, full.Node.Type, short.Node.Type)
				return d.WithHelp("put the batch on the first axis alone, or add last = true")
			}
		}
	}
	return nil
}

// withRowAxis returns a copy of a type, in which a scalar has an axis to be joined along.
func withRowAxis(t tensor.Type) tensor.Type {
	if len(t.Shape) == 0 {
		return tensor.Type{DType: t.DType, Shape: tensor.Shape{1}}
	}
	return tensor.Type{DType: t.DType, Shape: slices.Clone(t.Shape)}
}

func (o *outputs) add(b driver.Batch) error {
	for i, result := range b.Graph.Results {
		if result.Kind != graph.Output {
			continue
		}
		s, err := o.spool(result)
		if err == nil {
			err = s.add(b.Result(i), result.Last)
		}
		if err != nil {
			return host.WriteError("output "+result.Name+" in "+o.folder.dir, err)
		}
	}
	return nil
}

// spool returns an output's spool, which it creates on first use.
func (o *outputs) spool(result graph.Result) (*spool, error) {
	if i := slices.IndexFunc(o.spools, func(s *spool) bool { return s.name == result.Name }); i >= 0 {
		return o.spools[i], nil
	}
	file, err := os.CreateTemp(o.folder.dir, ".output-*")
	if err != nil {
		return nil, err
	}
	s := &spool{result.Name, withRowAxis(result.Node.Type), file}
	s.Shape[0] = 0
	o.spools = append(o.spools, s)
	return s, os.Remove(file.Name())
}

// add appends a batch's tensor along the first axis. With last, it replaces the earlier batches instead.
func (s *spool) add(t tensor.Tensor, last bool) error {
	offset := 0
	if last {
		s.Type = t.Type
	} else {
		offset = s.Bytes()
		s.Shape[0] += withRowAxis(t.Type).Shape[0]
	}
	_, err := s.file.WriteAt(t.Data[:t.Bytes()], int64(offset))
	return err
}

func (o *outputs) save(r *Run, name string) error {
	if len(o.spools) == 0 {
		return nil
	}
	items := make([]safetensors.Item, len(o.spools))
	for i, s := range o.spools {
		items[i] = safetensors.Item{Name: s.name, Type: s.Type, Data: func(w io.Writer) error {
			_, err := io.Copy(w, io.NewSectionReader(s.file, 0, int64(s.Bytes())))
			return err
		}}
	}
	return r.WriteResult(name, func(w io.Writer) error { return safetensors.Write(w, items, nil) })
}

func (o *outputs) close() {
	for _, s := range o.spools {
		_ = s.file.Close()
	}
}
