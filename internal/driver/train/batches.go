package train

import (
	"errors"
	"fmt"
	"slices"

	"tc/internal/base/diag"
	"tc/internal/driver"
	"tc/internal/format/data"
	"tc/internal/ir/graph"
	"tc/internal/program"
)

// A feed reads a block's batches in order, in a goroutine that stays one batch ahead of the one in use.
// Sets of buffers, one buffer for each input, go round between the two channels.
type feed struct {
	source data.Source // nil for a block without inputs
	next   int         // the number of the next batch to be submitted
	stride int         // from one batch's number to the next; other ranks take those between
	filled chan filledBatch
	empty  chan [][]byte
}

type filledBatch struct {
	buffers [][]byte
	rows    int
	length  int // to which its rows have been shortened, or 0
	err     error
}

// feed starts to read this rank's share of batches first to end-1.
func (r runner) feed(block *program.Block, first, end int) *feed {
	rank, size := r.batchShare(block)
	first += rank
	f := &feed{source: r.sources[block.Name], next: first, stride: size}
	if f.source == nil {
		return f
	}
	const depth = 2 // one batch in use, and one being read
	f.filled, f.empty = make(chan filledBatch, depth), make(chan [][]byte, depth)
	for range min(depth, end-first) {
		buffers := make([][]byte, len(block.Main().Inputs))
		for i, field := range block.Main().Inputs {
			buffers[i] = make([]byte, field.Bytes())
		}
		f.empty <- buffers
	}
	go func() {
		defer close(f.filled)
		for k := first; k < end; k += size {
			buffers, ok := <-f.empty
			if !ok {
				return
			}
			batch := filledBatch{buffers: buffers}
			batch.rows, batch.err = f.fill(k, buffers)
			r.shorten(&batch, block, k, k-rank)
			f.filled <- batch
		}
	}()
	return f
}

func (f *feed) fill(k int, buffers [][]byte) (rows int, err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("internal error while reading data: %v", fault)
		}
	}()
	return f.source.Fill(k, buffers)
}

// shorten takes padding off batch k, if the block has a variant for what is left. In training the ranks' graphs
// exchange gradients, so all take one length for their batches from number round on.
func (r runner) shorten(batch *filledBatch, block *program.Block, k, round int) {
	source, isPadded := r.sources[block.Name].(data.Padded)
	if !isPadded || block.Source.Lengths == nil || batch.err == nil && batch.rows < block.Main().Rows() {
		return
	}
	length := source.Length(k)
	for rank := 0; block == r.program.Train && rank < r.options.World.Size(); rank++ {
		length = max(length, source.Length(round+rank))
	}
	if !slices.ContainsFunc(block.Variants, func(v *program.Variant) bool { return v.Length == length }) {
		return // it is the declared one
	}
	batch.length = length
	for i, field := range block.Main().Inputs {
		if block.IsPadded(field) {
			data.Shorten(batch.buffers[i], field, length)
		}
	}
}

// stop ends the reading goroutine, and waits for it.
func (f *feed) stop() {
	if f.source != nil {
		close(f.empty)
		for range f.filled {
		}
	}
}

// A pipeline submits each batch before it handles the results of the one before, so the device stays busy.
type pipeline struct {
	runner
	feed    *feed
	receive func(driver.Batch) error // is given each batch's results, in order

	sync *rankSync // nil if receive exchanges nothing with other ranks

	unread    error // why the batch with this tag could not be read
	unreadTag int
	inputs    [][]byte // reused, so that a step allocates nothing
}

// submit starts a block's next batch, and then receives the batch before. position is the batch's index
// in its update or evaluation, counting the batches of all ranks; ownPosition counts only this rank's.
func (p *pipeline) submit(block *program.Block, step, position, ownPosition int) error {
	b := driver.Batch{Step: step, Position: position, Tag: p.feed.next}
	p.feed.next += p.feed.stride
	next := filledBatch{rows: block.Main().Rows()}
	if p.feed.source != nil {
		next = <-p.feed.filled
		if next.err != nil && p.sync == nil {
			if err := p.drain(); err != nil {
				return err
			}
			return &dataError{next.err, ownPosition == 0 || block != p.program.Train && !changesVariables(block)}
		}
		if next.err != nil { // the other ranks wait for this batch, so it runs with whatever its buffers hold
			if p.unread == nil {
				p.unread, p.unreadTag = next.err, b.Tag
			}
			next.rows = block.Main().Rows()
		}
		defer func() { p.feed.empty <- next.buffers }()
	}
	b.Graph = block.For(ownPosition, func(g *graph.Graph) bool {
		return g.Rows() == next.rows && block.VariantOf(g).Length == next.length
	}).Graph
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

// receiveUntil receives batches until at most the given number are waiting.
func (p *pipeline) receiveUntil(waiting int) error {
	for p.session.Waiting() > waiting {
		b, err := p.session.Pull()
		var fault error
		if bad, ok := errors.AsType[*driver.IndexError](err); ok {
			fault = p.traceIndex(bad, b)
		} else if err != nil {
			return err
		}
		if p.unread != nil && b.Tag == p.unreadTag {
			fault = p.unread
		}
		if fault != nil && p.sync == nil {
			return &dataError{error: fault}
		}
		if fault != nil {
			p.sync.fault = fault // receive tells the other ranks, and returns it
		}
		if err := p.receive(b); err != nil {
			return err
		}
	}
	return nil
}

// traceIndex adds notes to an index error: where its row is in the data, and how far the run had got.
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
