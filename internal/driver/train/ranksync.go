package train

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"tc/internal/driver"
	"tc/internal/ir/graph"
	"tc/internal/program"
	"tc/internal/runtime/mpi"
)

// ErrStopped is why a rank ends when another was interrupted.
var ErrStopped = errors.New("another rank was interrupted")

// ErrElsewhere is why a rank ends when another has met an error in its data, which that one reports.
var ErrElsewhere = errors.New("another rank has met an error in its data")

// A rankSync exchanges each batch's results among the ranks. The messages also carry any interruption and
// rank 0's clock, so that all ranks stop, or save, after the same step. It is nil for a single process.
type rankSync struct {
	world       *mpi.World
	interrupted context.Context         // is cancelled when this rank is interrupted
	stop        context.CancelCauseFunc // cancels the context that newRankSync returned
	fault       error                   // in this rank's data, for the next message
	begun       time.Time
	elapsed     time.Duration // by rank 0's clock
}

// newRankSync also returns a context that is cancelled on all ranks after the same batch, once own is cancelled on any.
func newRankSync(own context.Context, world *mpi.World) (*rankSync, context.Context) {
	if world == nil {
		return nil, own
	}
	all, stop := context.WithCancelCause(context.WithoutCancel(own))
	return &rankSync{world: world, interrupted: own, stop: stop, begun: time.Now()}, all
}

// now is the time by rank 0's clock at the last exchange, so all ranks measure the same intervals.
func (s *rankSync) now() time.Time {
	if s == nil {
		return time.Now()
	}
	return s.begun.Add(s.elapsed)
}

// A message is int64 words: this header, and then a batch's results, each padded to whole words.
const (
	graphWord = iota // which of the block's variants ran, from 1; 0 if the rank had no batch
	stopWord         // 1 if the rank has been interrupted
	faultWord        // 1 if its batch had an error in the data
	clockWord        // nanoseconds since the rank began
	headerWords
)

const wordBytes = 8

// gatherResults returns the function that handles this rank's batch. That exchanges messages, and calls receive
// with the results of every rank, in the order of their batches. In an evaluation, only rank 0 receives.
func (t *trainer) gatherResults(block *program.Block, receive func(driver.Batch) error) func(driver.Batch) error {
	s, training := t.rankSync, block == t.program.Train
	if s == nil {
		return receive
	}
	graphs, words := []*graph.Graph{nil}, headerWords
	previews := map[*graph.Graph]*graph.Graph{}
	for _, v := range block.Variants {
		if v.Role == program.Full {
			previews[v.Graph] = beforeUpdate(v.Graph)
		}
		graphs, words = append(graphs, v.Graph), max(words, headerWords+resultWords(v.Graph))
	}
	_, size := t.batchShare(block)
	mine, heads := make([]int64, words), make([]int64, headerWords*s.world.Size())
	var all []int64
	if training || t.isLeader() {
		all = make([]int64, words*size)
	}
	var parts [][]byte
	return func(b driver.Batch) error {
		mine[graphWord], mine[clockWord] = int64(slices.Index(graphs, b.Graph)), int64(time.Since(s.begun))
		if s.interrupted.Err() != nil {
			mine[stopWord] = 1
		}
		if s.fault != nil {
			mine[faultWord] = 1
		}
		parts = resultsIn(mine, b.Graph, parts)
		for i, part := range parts {
			copy(part, b.Results[i])
		}
		if training {
			s.world.AllGather(mpi.Bytes(mine), mpi.Bytes(all))
			if err := s.readHeaders(all, words); err != nil {
				return err
			}
		} else {
			s.world.AllGather(mpi.Bytes(mine[:headerWords]), mpi.Bytes(heads))
			if err := s.readHeaders(heads, headerWords); err != nil {
				return err
			}
			copy(all, mine)
			if size > 1 {
				s.world.Gather(mpi.Bytes(mine), mpi.Bytes(all))
			}
		}
		for start := 0; start < len(all); start += words {
			g := graphs[all[start+graphWord]]
			// Only the last rank's batch completes the update.
			if training && previews[g] != nil && start+words < len(all) {
				g = previews[g]
			}
			parts = resultsIn(all[start:], g, parts)
			if g != nil {
				if err := receive(driver.Batch{Graph: g, Results: parts}); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

// readHeaders takes the time from rank 0's message, and stops the run if any rank was interrupted.
// If one has met an error in its data, all return a *dataError.
func (s *rankSync) readHeaders(messages []int64, words int) error {
	s.elapsed = time.Duration(messages[clockWord])
	for message := range slices.Chunk(messages, words) {
		if message[stopWord] != 0 && s.interrupted.Err() != nil {
			s.stop(context.Cause(s.interrupted))
		} else if message[stopWord] != 0 {
			s.stop(ErrStopped)
		}
	}
	for rank := range s.world.Size() {
		if messages[rank*words+faultWord] != 0 {
			fault := cmp.Or(s.fault, ErrElsewhere)
			s.fault = nil
			return &dataError{error: fault}
		}
	}
	return nil
}

// wordsOf is how many words a result takes in a message.
func wordsOf(result graph.Result) int { return (result.Node.Bytes() + wordBytes - 1) / wordBytes }

func resultWords(g *graph.Graph) (words int) {
	for _, result := range g.Results {
		words += wordsOf(result)
	}
	return words
}

// resultsIn returns the bytes of each result of g, which may be nil, within a message. It reuses the slice parts.
func resultsIn(message []int64, g *graph.Graph, parts [][]byte) [][]byte {
	parts = parts[:0]
	if g == nil {
		return parts
	}
	rest := mpi.Bytes(message[headerWords:])
	for _, result := range g.Results {
		parts, rest = append(parts, rest[:result.Node.Bytes()]), rest[wordsOf(result)*wordBytes:]
	}
	return parts
}

// beforeUpdate returns a copy of a train block's graph, to label the results of every rank but the last. If the
// block has one update, the copy hides the reports that depend on it. So they are reported once, as under `accumulate`.
func beforeUpdate(main *graph.Graph) *graph.Graph {
	g := *main
	if len(resultsOf(main, graph.Loss)) > 1 {
		return &g
	}
	afterUpdate := map[*graph.Node]bool{}
	for _, n := range main.Nodes() {
		isUpdate := graph.Is[graph.Assign](n) && n.Phase != (graph.Phase{})
		afterUpdate[n] = isUpdate || slices.ContainsFunc(n.In, func(in *graph.Node) bool { return afterUpdate[in] })
	}
	g.Results = slices.Clone(main.Results)
	for i, result := range g.Results {
		if afterUpdate[result.Node] {
			g.Results[i].Kind = graph.Output // training ignores outputs
		}
	}
	return &g
}
