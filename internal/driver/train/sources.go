package train

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"tc/internal/base/diag"
	"tc/internal/format/data"
	"tc/internal/ir/graph"
	"tc/internal/program"
)

// openData opens the source of each block of p, which is the selected part of whole.
func (r *Run) openData(whole, p *program.Program) error {
	blocks := p.Blocks()
	if slices.ContainsFunc(blocks, readsTable) && r.saved == nil {
		if err := r.readClasses(); err != nil {
			return err
		}
		// The training file numbers the classes, even for a run that only evaluates.
		if p.Train == nil && readsTable(whole.Train) && r.schema.IsEmpty() {
			blocks = append([]*program.Block{whole.Train}, blocks...)
		}
	}
	said := map[string]bool{}
	for _, block := range blocks {
		fields, training := block.Main().Inputs, block == whole.Train
		switch {
		case len(fields) == 0:
		case block.Source == nil:
			r.say("%s has no data, so its inputs are random", block.Name)
			r.sources[block.Name] = r.randomSource(block, training)
		default:
			options := data.Options{Training: training, Seed: r.seed, Schema: &r.schema}
			source, err := data.Open(block.Source, fields, options)
			if err != nil {
				return diag.Errorf(block.Source.Span, "%v", err).WithNote(block.Span, "read by %s", block.Name)
			}
			r.sources[block.Name] = source
			for _, note := range source.Notes() {
				if !said[note] { // several blocks may read one file
					said[note] = true
					r.say("%s", note)
				}
			}
		}
	}
	return nil
}

// readsTable reports whether a block's source needs the schema: it has columns, or the block takes its classes.
func readsTable(block *program.Block) bool {
	if block == nil || block.Source == nil {
		return false
	}
	hasClasses := block.Source.Format == program.Images || block.Source.Format == program.Texts
	takesClasses := slices.ContainsFunc(block.Main().Inputs, func(f graph.Field) bool { return f.Name == "y" })
	return block.Source.Format == program.CSV || hasClasses && takesClasses
}

// readClasses adopts the class and column names that were saved with the initial weights.
func (r *Run) readClasses() (err error) {
	if r.options.Weights == "" {
		return nil
	}
	if r.schema, err = ReadSchema(filepath.Dir(r.options.Weights)); err != nil {
		return fmt.Errorf("%w; it lies beside --weights", err)
	}
	return nil
}

// ReadSchema returns the class and column names of the run in a folder. It is empty if the run has none.
func ReadSchema(folder string) (schema data.Schema, err error) {
	path := filepath.Join(folder, classesFile)
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &schema)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return schema, fmt.Errorf("%s: %w", path, err)
	}
	return schema, nil
}

// randomSource makes inputs for a block that has no data. Each eval block gets a seed of its own, from its name.
func (r *Run) randomSource(block *program.Block, training bool) data.Source {
	limits := make([]int, len(block.Main().Inputs))
	for i, field := range block.Main().Inputs {
		limits[i] = field.Limit
	}
	seed := r.seed
	if !training {
		seed ^= uint64(crc32.ChecksumIEEE([]byte(block.Name))) << 32
	}
	return data.Random(block.Main().Inputs, limits, seed)
}

// ShortBatches gives the rows of the last batch, for each eval block that will meet a short one.
func (r *Run) ShortBatches(p *program.Program) map[string]int {
	short := map[string]int{}
	for _, block := range r.Select(p).Evals {
		if source := r.sources[block.Name]; source != nil && r.batches(block) >= source.Batches() {
			if rows := source.Rows() % block.Main().Rows(); rows > 0 {
				short[block.Name] = rows
			}
		}
	}
	return short
}

// batches is how many batches one evaluation of a block takes.
func (r *Run) batches(block *program.Block) int {
	if source := r.sources[block.Name]; block.Steps == 0 && source != nil {
		return source.Batches()
	}
	return max(block.Steps, 1)
}
