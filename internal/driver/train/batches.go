package train

import (
	"errors"
	"fmt"

	"tc/internal/base/diag"
	"tc/internal/driver"
	"tc/internal/format/data"
	"tc/internal/ir/graph"
	"tc/internal/program"
)

// A feed reads a block's batches in order, one ahead of the one that is in use.
type feed struct {
	source data.Source // nil for a block without inputs
	next   int         // the number of the batch that take returns
	stride int         // to the one after; those between are other ranks'
	filled chan filled
	empty  chan [][]byte
}

type filled struct {
	buffers [][]byte
	rows    int
	err     error
}

// feed starts to read this rank's share of batches first to end-1.
func (m machine) feed(block *program.Block, first, end int) *feed {
	rank, size := m.share(block)
	first += rank
	f := &feed{source: m.sources[block.Name], next: first, stride: size}
	if f.source == nil {
		return f
	}
	const depth = 2
	f.filled, f.empty = make(chan filled, depth), make(chan [][]byte, depth)
	for range min(depth, end-first) {
		buffers := make([][]byte, len(block.Main().Inputs))
		for i, field := range block.Main().Inputs {
			buffers[i] = make([]byte, field.Bytes())
		}
		f.empty <- buffers
	}
	go func() {
		defer close(f.filled)
		defer func() {
			if fault := recover(); fault != nil {
				f.filled <- filled{err: fmt.Errorf("internal error while reading data: %v", fault)}
			}
		}()
		for k := first; k < end; k += size {
			buffers, ok := <-f.empty
			if !ok {
				return
			}
			rows, err := f.source.Fill(k, buffers)
			f.filled <- filled{buffers, rows, err}
		}
	}()
	return f
}

// stop waits until the source is no longer read.
func (f *feed) stop() {
	if f.source != nil {
		close(f.empty)
		for range f.filled {
		}
	}
}

// A pipeline keeps a device one batch ahead of the host.
type pipeline struct {
	machine
	feed    *feed
	receive func(driver.Batch) error // each batch's results, in order

	inputs [][]byte
}

// submit starts a block's next batch, and then receives the batch before. The batch's position
// counts those of all ranks; ownPosition counts only this rank's.
func (p *pipeline) submit(block *program.Block, step, position, ownPosition int) error {
	b := driver.Batch{Step: step, Position: position, Tag: p.feed.next}
	p.feed.next += p.feed.stride
	next := filled{rows: block.Main().Rows()}
	if p.feed.source != nil {
		next = <-p.feed.filled
		if next.err != nil {
			return next.err
		}
		defer func() { p.feed.empty <- next.buffers }()
	}
	b.Graph = block.For(ownPosition, func(g *graph.Graph) bool { return g.Rows() == next.rows }).Graph
	p.inputs = p.inputs[:0]
	for i, field := range b.Graph.Inputs {
		p.inputs = append(p.inputs, next.buffers[i][:field.Bytes()])
	}
	if err := p.session.Push(b, p.inputs); err != nil {
		return err
	}
	return p.receiveUntil(1)
}

// step submits the batches of one update.
func (p *pipeline) step(block *program.Block, step int) error {
	rank, size := p.options.World.Rank(), p.options.World.Size()
	for i := range block.Accumulate {
		if err := p.submit(block, step, i*size+rank, i); err != nil {
			return err
		}
	}
	return nil
}

// drain receives all that has been submitted.
func (p *pipeline) drain() error { return p.receiveUntil(0) }

// receiveUntil receives batches until only so many are waiting.
func (p *pipeline) receiveUntil(waiting int) error {
	for p.session.Waiting() > waiting {
		b, err := p.session.Pull()
		if bad, ok := errors.AsType[*driver.IndexError](err); ok {
			return p.traceIndex(bad, b)
		}
		if err != nil {
			return err
		}
		if err := p.receive(b); err != nil {
			return err
		}
	}
	return nil
}

// traceIndex adds where in the data, and where in the run, a bad index was.
func (p *pipeline) traceIndex(bad *driver.IndexError, b driver.Batch) error {
	d := bad.Diagnostic
	if p.feed.source != nil && bad.Row >= 0 {
		d = d.WithNote(diag.Span{}, "that row is from %s", p.feed.source.Where(b.Tag, bad.Row))
	}
	return d.WithNote(diag.Span{}, "the run had finished %d steps", b.Step)
}

// resultsOf gives the positions of a graph's results of one kind.
func resultsOf(g *graph.Graph, kind graph.ResultKind) (positions []int) {
	for i, result := range g.Results {
		if result.Kind == kind {
			positions = append(positions, i)
		}
	}
	return positions
}
