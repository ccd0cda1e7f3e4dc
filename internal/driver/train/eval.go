package train

import (
	"context"
	"fmt"
	"io"
	"slices"

	"tc/internal/base/diag"
	"tc/internal/driver"
	"tc/internal/format/tokenizer"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/internal/program"
)

// checkEvals checks the eval blocks' outputs and opens their tokenizers, so that a mistake is found
// before training rather than at the first evaluation.
func (t *trainer) checkEvals() error {
	t.tokenizers = map[string]*tokenizer.Tokenizer{"": tokenizer.Bytes()}
	for _, block := range t.program.Evals {
		for _, variant := range block.Variants {
			if err := checkOutputs(block, variant); err != nil {
				return err
			}
		}
		for nth, i := range resultsOf(block.Main().Graph, graph.Text) {
			path := block.Main().Tokenizers[nth]
			if t.tokenizers[path] != nil {
				continue
			}
			opened, err := tokenizer.Open(path)
			if err != nil {
				return diag.Errorf(block.Main().Results[i].Span, "%v", err)
			}
			t.tokenizers[path] = opened
		}
	}
	return nil
}

// runEval runs an eval block over its batches. The pipeline need only say where the results go.
func (r runner) runEval(ctx context.Context, block *program.Block, step int, pipe pipeline) error {
	batches := r.batches(block)
	pipe.runner, pipe.feed = r, r.feed(block, 0, batches)
	defer pipe.feed.stop()
	rank, size := r.batchShare(block)
	for i := rank; i < batches && ctx.Err() == nil; i += size {
		if err := pipe.submit(block, step, i, i); err != nil {
			return err
		}
	}
	// A rank that has no batch in the last round must still take part in its exchange of results.
	idle := ctx.Err() == nil && batches%size > 0 && rank >= batches%size
	if err := pipe.drain(); err != nil {
		return err
	}
	if idle {
		if err := pipe.receive(driver.Batch{}); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// evaluate runs an eval block, logs its reports, and shows them on w.
func (t *trainer) evaluate(ctx context.Context, block *program.Block, w io.Writer) error {
	t.progress.clear()
	t.evaluated = t.evaluated || changesVariables(block)
	tally := newTally(block)
	outputs := &outputs{folder: t.folder}
	defer outputs.close()
	text := &printer{
		block: block, w: t.options.Results, tokenizers: t.tokenizers, decoders: map[string]*tokenizer.Decoder{},
	}
	receive := t.gatherResults(block, func(b driver.Batch) error {
		tally.add(b)
		if err := text.add(b); err != nil {
			return err
		}
		return outputs.add(b)
	})
	err := t.runEval(ctx, block, t.step, pipeline{receive: receive, sync: t.rankSync})
	if ending := text.endLine(); err == nil {
		err = ending
	}
	if err != nil {
		return err
	}
	if err := outputs.save(t.Run, outputFile(block)); err != nil {
		return err
	}
	reports := tally.take()
	if len(reports) > 0 {
		_, _ = fmt.Fprintf(w, "%s, step %d: %s\n", block.Name, t.step, describe(reports))
	}
	if err := t.journal.add(block.Name, t.step, reports); err != nil || block != keeper(t.program) {
		return err
	}
	return t.judge(block, reports)
}

// A printer prints the tokens of print_text as they come.
type printer struct {
	block      *program.Block
	w          io.Writer
	tokenizers map[string]*tokenizer.Tokenizer
	decoders   map[string]*tokenizer.Decoder // of the line that is being printed
}

func (p *printer) add(b driver.Batch) error {
	variant := p.block.VariantOf(b.Graph)
	for nth, i := range resultsOf(b.Graph, graph.Text) {
		tokens := b.Result(i)
		ids, length := asTokens(tokens), 0
		if rank := len(tokens.Shape); rank > 1 {
			length = tokens.Shape[rank-1]
		}
		if length == 0 || length == len(ids) {
			if err := p.print(variant.Tokenizers[nth], ids); err != nil {
				return err
			}
			continue
		}
		for row := range slices.Chunk(ids, length) { // several texts, each on its own line
			if err := p.print(variant.Tokenizers[nth], row); err != nil {
				return err
			}
			if err := p.endLine(); err != nil {
				return err
			}
		}
	}
	return nil
}

func asTokens(t tensor.Tensor) []int32 {
	ids := make([]int32, t.Shape.Elements())
	for i := range ids {
		ids[i] = int32(t.At(i))
	}
	return ids
}

func (p *printer) print(path string, ids []int32) error {
	if p.decoders[path] == nil {
		p.decoders[path] = p.tokenizers[path].NewDecoder(p.w)
	}
	return p.decoders[path].Write(ids)
}

func (p *printer) endLine() error {
	if len(p.decoders) == 0 {
		return nil
	}
	for _, decoder := range p.decoders {
		if err := decoder.Flush(); err != nil {
			return err
		}
	}
	clear(p.decoders)
	_, err := fmt.Fprintln(p.w)
	return err
}
