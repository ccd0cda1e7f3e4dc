package export

// This file finds out whether the base is the model that the run started from, by the tensors that it left frozen.

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"

	"tc/internal/base/diag"
	"tc/internal/format/safetensors"
	"tc/internal/ir/tensor"
)

// LeftOutKey is the metadata in which a run's weights have the type and the CRC-32C of each tensor that they leave out.
const LeftOutKey = "tc.left_out"

// checkBase refuses a base whose values would be exported in place of the run's. It warns of one that differs only
// from tensors that the run has saved.
func (e *exporter) checkBase(weights *safetensors.File) error {
	var leftOut map[string]struct {
		Type     string
		Checksum uint32
	}
	if text, ok := weights.Metadata[LeftOutKey]; ok && json.Unmarshal([]byte(text), &leftOut) != nil {
		return fmt.Errorf("%s is damaged: its metadata %s cannot be read", e.Weights, LeftOutKey)
	}
	var differing []string
	isUsed := false
	for _, m := range e.Base.Tensors {
		same, err := true, error(nil)
		if then, ok := leftOut[m.Saved]; ok && weights.Lookup(m.Saved) == nil {
			same, err = hasChecksum(e.loaded[m.Name], m.format(), then.Type, then.Checksum)
			isUsed = isUsed || !same
		} else if m.Frozen && !m.Fresh && !m.Replaced {
			same, err = e.isAsInBase(m.Name)
		}
		if err != nil {
			return err
		}
		if !same {
			differing = append(differing, m.Name)
		}
	}
	if differing == nil {
		return nil
	}
	wrong := fmt.Errorf("%s is not the model that the run started from: it has other values of %s",
		e.Base.Path, diag.List(differing, ", "))
	if isUsed {
		return fmt.Errorf("%w\n  give that model's folder as --base", wrong)
	}
	e.Say("warning: %v\n  the export has the run's weights, but that folder's configuration and tokenizer", wrong)
	return nil
}

// hasChecksum reports whether a tensor of the base, once loaded, is what a run has recorded. format is for floats.
func hasChecksum(entry *safetensors.Entry, format tensor.DType, recordedType string, recorded uint32) (bool, error) {
	for _, dtype := range []tensor.DType{format, tensor.I32, tensor.U8, tensor.Bool} {
		if (tensor.Type{DType: dtype, Shape: entry.Shape}).String() == recordedType {
			sum, err := checksum(entry, dtype)
			return sum == recorded, err
		}
	}
	return false, nil
}

// isAsInBase reports whether a tensor of the trained model equals the base's, in the format that the run kept it in.
func (e *exporter) isAsInBase(name string) (bool, error) {
	v := e.trained[name]
	if v.Entry == e.loaded[name] {
		return true, nil
	}
	before, errBefore := checksum(e.loaded[name], v.format)
	after, errAfter := checksum(v.Entry, v.format)
	return before == after, errors.Join(errBefore, errAfter)
}

func checksum(entry *safetensors.Entry, as tensor.DType) (uint32, error) {
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	err := entry.CopyTo(sum, as)
	return sum.Sum32(), err
}
