package train

// This file starts a run on several ranks: it checks that they have the same data and weights, and
// divides the batches among them.

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"tc/internal/format/tensorboard"
	"tc/internal/ir/graph"
	"tc/internal/program"
	"tc/internal/runtime/mpi"
)

// isLeader reports whether this is rank 0, the only one that reads and writes the run's folder.
func (r *Run) isLeader() bool { return r.options.World.Rank() == 0 }

// shareFolder sends the other ranks what rank 0 found in the folder, or its error. They may have no access to it.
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
	} else if r.isLeader() {
		found = opening{Folder: r.Folder(), State: r.saved}
	}
	found = mpi.Exchange(r.options.World, found)[0]
	switch {
	case r.isLeader():
		return failure
	case found.Error != "":
		return errors.New(found.Error)
	}
	r.folder, r.saved = &folder{dir: found.Folder}, found.State
	if r.saved != nil {
		r.adoptSaved()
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
func (r runner) agreeOnWeights() error {
	if r.options.World == nil || r.options.Weights == "" && len(r.program.Loads) == 0 {
		return nil
	}
	var sum uint32
	read := slices.DeleteFunc(slices.Clone(r.program.Vars), func(v *graph.Var) bool { return !r.weights.Has(v) })
	err := r.stream(read, func(_ *graph.Var, piece []byte) error {
		sum = extend(sum, piece)
		return nil
	})
	if err != nil {
		return err
	}
	checksum := fmt.Sprintf("the checksum %08x", sum)
	return r.options.World.Agree(map[string]string{"the weights that they read": checksum})
}

// batchShare says which of a block's batches this rank runs: rank, rank+size, rank+2*size and so on. Every
// rank runs all of an evaluation that has no data, or that changes variables and so must see its batches in order.
func (r runner) batchShare(block *program.Block) (rank, size int) {
	if block != r.program.Train && (r.sources[block.Name] == nil || changesVariables(block)) {
		return 0, 1
	}
	return r.options.World.Rank(), r.options.World.Size()
}

// firstBatch is the number in its source of the first batch of a training step.
func (r runner) firstBatch(step int) int {
	return step*r.program.Train.Accumulate*r.options.World.Size() + r.skew()
}

// skew is added to batch numbers, so that a run keeps its place in the data when the number of ranks changes.
func (r runner) skew() int {
	if r.saved == nil {
		return 0
	}
	return r.saved.Skew + r.saved.Step*r.program.Train.Accumulate*(max(r.saved.Ranks, 1)-r.options.World.Size())
}

// nullJournal is the journal of a process that keeps no logs. It discards what it is given.
func nullJournal() (*journal, error) {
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
