package train

import (
	"fmt"
	"math"

	"tc/internal/base/diag"
	"tc/internal/format/data"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// A batch is one run of a graph.
type batch struct {
	graph  *graph.Graph
	count  graph.Count
	number int // in its source
}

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
func (m machine) feed(block *graph.Block, first, end int) *feed {
	rank, size := m.share(block)
	first += rank
	f := &feed{source: m.sources[block.Name], next: first, stride: size}
	if f.source == nil {
		return f
	}
	const depth = 2
	f.filled, f.empty = make(chan filled, depth), make(chan [][]byte, depth)
	for range min(depth, end-first) {
		buffers := make([][]byte, len(block.Main.Inputs))
		for i, field := range block.Main.Inputs {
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
	receive func(batch, [][]byte) error // the results, whose indexes have been checked

	waiting batch // submitted and not yet collected, unless its graph is nil
	inputs  [][]byte
}

// submit starts the next batch on g, or on short if it has fewer rows, then receives the batch before.
func (p *pipeline) submit(g, short *graph.Graph, step, index int) error {
	b := batch{g, graph.Count{Seed: p.seed, Step: int32(step), Batch: int32(index)}, p.feed.next}
	p.feed.next += p.feed.stride
	p.inputs = p.inputs[:0]
	if p.feed.source != nil {
		next := <-p.feed.filled
		if next.err != nil {
			return next.err
		}
		defer func() { p.feed.empty <- next.buffers }()
		if next.rows < batchSize(g) {
			b.graph = short
		}
		for i, field := range b.graph.Inputs {
			p.inputs = append(p.inputs, next.buffers[i][:field.Bytes()])
		}
	}
	if err := p.device.Submit(b.graph, b.count, p.inputs); err != nil {
		return err
	}
	err := p.drain()
	p.waiting = b
	return err
}

// step submits the batches of one update.
func (p *pipeline) step(block *graph.Block, step int) error {
	rank, size := p.options.World.Rank(), p.options.World.Size()
	for i := range block.Accumulate - 1 {
		if err := p.submit(block.Early, nil, step, i*size+rank); err != nil {
			return err
		}
	}
	return p.submit(block.Main, nil, step, (block.Accumulate-1)*size+rank)
}

// drain receives the batch that is waiting, if there is one.
func (p *pipeline) drain() error {
	b := p.waiting
	if b.graph == nil {
		return nil
	}
	p.waiting = batch{}
	results, err := p.device.Collect()
	if err != nil {
		return err
	}
	if err := checkIndexes(b, results, p.feed.source); err != nil {
		return err
	}
	return p.receive(b, results)
}

func checkIndexes(b batch, results [][]byte, source data.Source) error {
	for i, check := range b.graph.Results {
		if check.Kind != graph.BadIndex {
			continue
		}
		found := tensor.As[int32](results[i])
		if found[0] == math.MaxInt32 {
			continue
		}
		what, place, row := "an index", fmt.Sprintf("at position %d", found[0]), -1
		if check.Name != "" {
			what = "input " + check.Name
		}
		if check.RowLength > 0 {
			row = int(found[0]) / check.RowLength
			place = fmt.Sprintf("in row %d of the batch", row)
		}
		d := diag.Errorf(check.Span, "%s is %d %s, but must be from 0 to %d here", what, found[1], place, check.Limit-1)
		if source != nil && check.Name != "" && row >= 0 && row < batchSize(b.graph) {
			d = d.WithNote(diag.Span{}, "that row is from %s", source.Where(b.number, row))
		}
		return d.WithNote(diag.Span{}, "the run had finished %d steps", b.count.Step)
	}
	return nil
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

// resultAt is one of the results of a batch, as a tensor.
func (b batch) resultAt(i int, results [][]byte) tensor.Tensor {
	return tensor.Tensor{Type: b.graph.Results[i].Node.Type, Data: results[i]}
}
