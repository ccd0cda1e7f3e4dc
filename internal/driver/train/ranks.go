package train

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"time"

	"tc/internal/driver"
	"tc/internal/format/tensorboard"
	"tc/internal/ir/graph"
	"tc/internal/program"
	"tc/internal/runtime/mpi"
)

// ErrStopped is why a rank ends when another was interrupted.
var ErrStopped = errors.New("another rank was interrupted")

// leads reports whether this is the rank that has the folder.
func (r *Run) leads() bool { return r.options.World.Rank() == 0 }

// shareFolder tells the other ranks what rank 0 found in the folder, which they need not be able to see.
func (r *Run) shareFolder(failure error) error {
	if r.options.World == nil {
		return failure
	}
	type opening struct {
		Error, Folder string
		State         *state
	}
	var found opening
	if failure != nil {
		found.Error = failure.Error()
	} else if r.leads() {
		found = opening{Folder: r.Folder(), State: r.saved}
	}
	switch found = mpi.Exchange(r.options.World, found)[0]; {
	case r.leads():
		return failure
	case found.Error != "":
		return errors.New(found.Error)
	}
	r.folder, r.saved = &folder{dir: found.Folder}, found.State
	if r.saved != nil {
		r.adopt()
	}
	return nil
}

// agreeOnData refuses ranks that have opened data of different sizes.
func (r *Run) agreeOnData() error {
	if r.options.World == nil {
		return nil
	}
	facts := map[string]string{}
	for name, source := range r.sources {
		facts["the data of "+name] = fmt.Sprintf("%d rows", source.Rows())
	}
	if r.schema.Classes != nil {
		facts["the data's classes"] = fmt.Sprintf("%.200s (%d)", fmt.Sprint(r.schema.Classes), len(r.schema.Classes))
	}
	return r.options.World.Agree(facts)
}

// agreeOnWeights refuses ranks that have read different files under one name.
func (m machine) agreeOnWeights() error {
	if m.options.World == nil || m.options.Weights == "" && len(m.program.Loads) == 0 {
		return nil
	}
	sum, buffer := crc32.NewIEEE(), make([]byte, driver.PieceBytes)
	add := func(piece []byte) error {
		_, err := sum.Write(piece)
		return err
	}
	for _, v := range m.program.Vars {
		if m.weights.Has(v) {
			if err := driver.Stream(m.session, v, buffer, add); err != nil {
				return err
			}
		}
	}
	return m.options.World.Agree(map[string]string{"the weights that they read": fmt.Sprintf("the checksum %08x", sum.Sum32())})
}

// writeRank tells the device which rank it is.
func (m machine) writeRank() error {
	if m.program.Train == nil || m.program.Rank == nil {
		return nil
	}
	return m.session.Write(m.program.Rank, 0, binary.LittleEndian.AppendUint32(nil, uint32(m.options.World.Rank())))
}

// share says that of each size batches of a block, this rank runs the one numbered rank. An
// evaluation that changes variables must see its batches in order, so each rank runs all of it.
func (m machine) share(block *program.Block) (rank, size int) {
	if block != m.program.Train && (m.sources[block.Name] == nil || changesVariables(block)) {
		return 0, 1
	}
	return m.options.World.Rank(), m.options.World.Size()
}

// firstBatch is the number in its source of the first batch of a training step.
func (m machine) firstBatch(step int) int {
	return step*m.program.Train.Accumulate*m.options.World.Size() + m.skew()
}

// skew keeps a run at its place in the data when the number of ranks changes.
func (m machine) skew() int {
	if m.saved == nil {
		return 0
	}
	return m.saved.Skew + m.saved.Step*m.program.Train.Accumulate*(max(m.saved.Ranks, 1)-m.options.World.Size())
}

// nowhere is the journal of a rank that keeps none.
func nowhere() (*journal, error) {
	j := newJournal()
	null := &folder{}
	var err error
	if j.metrics, err = null.openLog(os.DevNull); err != nil {
		return nil, err
	}
	if j.events, err = null.openLog(os.DevNull); err != nil {
		return nil, errors.Join(err, j.metrics.file.Close())
	}
	j.curves, err = tensorboard.NewWriter(j.events, 0)
	return j, err
}

// A crew passes each batch's results among the ranks. With them go an interruption and rank 0's
// clock, so that all ranks stop, or save, after the same step. The nil crew is one process.
type crew struct {
	world       *mpi.World
	interrupted context.Context // this rank's own
	stop        context.CancelCauseFunc
	begun       time.Time
	elapsed     time.Duration // by rank 0's clock
}

// newCrew returns the context that ends on every rank at once.
func newCrew(own context.Context, world *mpi.World) (*crew, context.Context) {
	if world == nil {
		return nil, own
	}
	all, stop := context.WithCancelCause(context.WithoutCancel(own))
	return &crew{world: world, interrupted: own, stop: stop, begun: time.Now()}, all
}

// now is a time on whose differences all ranks agree.
func (c *crew) now() time.Time {
	if c == nil {
		return time.Now()
	}
	return c.begun.Add(c.elapsed)
}

// A message is these words, and then a batch's results.
const (
	graphWord = iota // 0 if the rank had no batch
	stopWord
	clockWord
	headerWords
)

// pooled returns what takes this rank's results, and gives receive those of all ranks in the
// order of their batches. In an evaluation only rank 0 receives.
func (t *trainer) pooled(block *program.Block, receive func(driver.Batch) error) func(driver.Batch) error {
	c, training := t.crew, block == t.program.Train
	if c == nil {
		return receive
	}
	graphs, words := []*graph.Graph{nil}, headerWords
	for _, v := range block.Variants {
		graphs, words = append(graphs, v.Graph), max(words, headerWords+resultWords(v.Graph))
	}
	main := block.Main().Graph
	_, size := t.share(block)
	mine, heads, preview := make([]int64, words), make([]int64, headerWords*c.world.Size()), beforeUpdate(main)
	var all []int64
	if training || t.leads() {
		all = make([]int64, words*size)
	}
	var parts [][]byte
	return func(b driver.Batch) error {
		mine[graphWord], mine[clockWord] = int64(slices.Index(graphs, b.Graph)), int64(time.Since(c.begun))
		if c.interrupted.Err() != nil {
			mine[stopWord] = 1
		}
		parts = resultsIn(mine, b.Graph, parts)
		for i, part := range parts {
			copy(part, b.Results[i])
		}
		if training {
			c.world.AllGather(mpi.Bytes(mine), mpi.Bytes(all))
			c.heed(all, words)
		} else {
			c.world.AllGather(mpi.Bytes(mine[:headerWords]), mpi.Bytes(heads))
			c.heed(heads, headerWords)
			if copy(all, mine); size > 1 {
				c.world.Gather(mpi.Bytes(mine), mpi.Bytes(all))
			}
		}
		for start := 0; start < len(all); start += words {
			g := graphs[all[start+graphWord]]
			if training && g == main && start+words < len(all) {
				g = preview
			}
			if parts = resultsIn(all[start:], g, parts); g != nil {
				if err := receive(driver.Batch{Graph: g, Results: parts}); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

// heed reads the header of each rank's message.
func (c *crew) heed(messages []int64, words int) {
	c.elapsed = time.Duration(messages[clockWord])
	for message := range slices.Chunk(messages, words) {
		if message[stopWord] != 0 && c.interrupted.Err() != nil {
			c.stop(context.Cause(c.interrupted))
		} else if message[stopWord] != 0 {
			c.stop(ErrStopped)
		}
	}
}

func resultWords(g *graph.Graph) (words int) {
	for _, result := range g.Results {
		words += (result.Node.Bytes() + 7) / 8
	}
	return words
}

// resultsIn finds the results of g, which may be nil, in a message. It uses parts again.
func resultsIn(message []int64, g *graph.Graph, parts [][]byte) [][]byte {
	if parts = parts[:0]; g == nil {
		return parts
	}
	rest := mpi.Bytes(message[headerWords:])
	for _, result := range g.Results {
		bytes := result.Node.Bytes()
		parts, rest = append(parts, rest[:bytes]), rest[(bytes+7)&^7:]
	}
	return parts
}

// beforeUpdate is a train block's graph as it counts for every batch of an update but the last.
// As under `accumulate`, what follows from a block's only update is reported once.
func beforeUpdate(main *graph.Graph) *graph.Graph {
	g := *main
	if len(resultsOf(main, graph.Loss)) > 1 {
		return &g
	}
	late := map[*graph.Node]bool{}
	for _, n := range main.Nodes() {
		late[n] = graph.Is[graph.Assign](n) && n.Phase != (graph.Phase{}) || slices.ContainsFunc(n.In, func(in *graph.Node) bool { return late[in] })
	}
	g.Results = slices.Clone(main.Results)
	for i, result := range g.Results {
		if late[result.Node] {
			g.Results[i].Kind = graph.Output // which training has no use for
		}
	}
	return &g
}
