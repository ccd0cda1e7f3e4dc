package driver

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"tc/internal/base/diag"
	"tc/internal/format/safetensors"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// Variables are tensors that can be read and written in parts, from a byte offset on. A Session's
// are its program's.
type Variables interface {
	Read(v *graph.Var, offset int, into []byte) error
	Write(v *graph.Var, offset int, data []byte) error
}

// Read implements Variables. It waits for the batches that have been pushed.
func (s *Session) Read(v *graph.Var, offset int, into []byte) error {
	return s.transfer(s.device.Read, v, offset, into)
}

// Write implements Variables. It waits for the batches that have been pushed.
func (s *Session) Write(v *graph.Var, offset int, data []byte) error {
	return s.transfer(s.device.Write, v, offset, data)
}

// A transferFunc is a device's Read or Write.
type transferFunc func(variable, offset int, data []byte) error

func (s *Session) transfer(do transferFunc, v *graph.Var, offset int, data []byte) error {
	number, ok := s.variables[v]
	if !ok {
		return fmt.Errorf("%s is not one of this program's variables", v.Name)
	}
	if offset < 0 || offset+len(data) > v.Bytes() {
		return fmt.Errorf("%s has %d bytes, and so no %d from byte %d on", v.Name, v.Bytes(), len(data), offset)
	}
	return do(number, offset, data)
}

// Reset drops the batches that are waiting, and makes every variable zero, as in a new session.
func (s *Session) Reset() error {
	for s.Waiting() > 0 {
		if _, err := s.Pull(); err != nil && !errors.As(err, new(*IndexError)) {
			return err
		}
	}
	zeros := make([]byte, PieceBytes)
	for _, v := range s.Plan.Program.Vars {
		for offset := 0; offset < v.Bytes(); offset += len(zeros) {
			if err := s.Write(v, offset, zeros[:min(len(zeros), v.Bytes()-offset)]); err != nil {
				return err
			}
		}
	}
	return s.writeRank()
}

// Initialise gives every variable the value that it has before the first step. w comes from OpenWeights, or is
// nil for the files of the program's own `load` calls.
func (s *Session) Initialise(w *Weights) (err error) {
	p := s.Plan.Program
	if w == nil || w.loaded == nil {
		w, err = OpenWeights(p, "")
		defer func() { err = errors.Join(err, w.Close()) }()
		if err != nil {
			return err
		}
	}
	// The order is: what `load` gives, the initialisers, what --weights gives, and the optimizers' initialisers.
	for _, part := range []struct {
		files map[string]*safetensors.Entry
		then  *graph.Graph
	}{{w.loaded, p.Init}, {w.given, p.InitOptimizers}} {
		if err := Fill(s, p.Vars, func(name string) *safetensors.Entry { return part.files[name] }); err != nil {
			return err
		}
		if _, err := s.runAndWait(Batch{Graph: part.then}, nil); err != nil {
			return err
		}
		if err := s.checkBlocks(part.then); err != nil {
			return err
		}
	}
	return nil
}

// checkBlocks fails if an initialiser has put a value that is not finite into int8 or nf4. That spoils its whole block,
// and shows in the block's scale.
func (s *Session) checkBlocks(initialiser *graph.Graph) error {
	for _, n := range initialiser.Assigns {
		v := graph.VarOf(n)
		if !v.DType.InBlocks() {
			continue
		}
		size, first := v.DType.Bytes(tensor.Block), 0
		err := Stream(s, v, make([]byte, min(v.Bytes(), PieceBytes/size*size)), func(piece []byte) error {
			for block := range slices.Chunk(piece, size) {
				if scale := float64(tensor.As[float32](block)[0]); math.IsNaN(scale) || math.IsInf(scale, 0) {
					return diag.Errorf(v.Origin.Span, "the initial value of %s has an infinity or a NaN among its "+
						"elements %d to %d, and %v holds only finite values",
						v.Name, first, min(first+tensor.Block, v.Shape.Elements())-1, v.DType).
						WithHelp(`make it finite, or store it as "bf16" or "f32"`)
				}
				first += tensor.Block
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Fill streams into each variable the tensor that lookup has for its name, if any.
func Fill(to Variables, vars []*graph.Var, lookup func(name string) *safetensors.Entry) error {
	for _, v := range vars {
		if entry := lookup(v.Name); entry != nil {
			if err := entry.CopyTo(&variableWriter{to: to, v: v}, v.DType); err != nil {
				return err
			}
		}
	}
	return nil
}

// A variableWriter is an io.Writer that fills a variable from its start.
type variableWriter struct {
	to     Variables
	v      *graph.Var
	offset int
}

func (w *variableWriter) Write(data []byte) (int, error) {
	if err := w.to.Write(w.v, w.offset, data); err != nil {
		return 0, err
	}
	w.offset += len(data)
	return len(data), nil
}

// PieceBytes is how much of a variable is in the host's memory at a time, as it is streamed.
const PieceBytes = 1 << 20

// Stream reads a variable through a buffer, and gives each piece in turn to use.
func Stream(from Variables, v *graph.Var, buffer []byte, use func(piece []byte) error) error {
	for offset := 0; offset < v.Bytes(); offset += len(buffer) {
		piece := buffer[:min(len(buffer), v.Bytes()-offset)]
		if err := from.Read(v, offset, piece); err != nil {
			return err
		}
		if err := use(piece); err != nil {
			return err
		}
	}
	return nil
}
