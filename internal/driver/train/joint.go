package train

import (
	"fmt"
	"slices"
	"strings"

	"tc/internal/driver"
	"tc/internal/ir/graph"
	"tc/internal/runtime/mpi"
)

// jointVariables lets rank 0 read and write the variables of all ranks, to save and restore them. A sharded
// optimizer state appears whole. Where ranks have different values, rank 2's `total` appears as `total@2`.
// Rank 0 broadcasts each read or write as a request, and the other ranks serve it.
type jointVariables struct {
	own       driver.Variables // this rank's
	world     *mpi.World
	vars      []*graph.Var // this rank's
	locations map[*graph.Var]location
}

// A location is an index in vars, and the rank that holds the value, or everyRank.
type location struct{ variable, rank int }

const everyRank = -1

// A request is what rank 0 asks of the others: a verb, and the bytes that it applies to.
type request struct{ verb, variable, rank, offset, bytes int }

// The verbs.
const (
	verbDone = iota
	verbRead
	verbWrite
)

// isOfAnotherRank reports whether a saved name is that of one rank's own copy. No variable's name has an @.
func isOfAnotherRank(name string) bool { return strings.Contains(name, "@") }

// wholeVar is v as it is saved: if it is sharded over the ranks, it has its full shape.
func wholeVar(v *graph.Var) *graph.Var {
	if v.Whole == nil {
		return v
	}
	whole := *v
	whole.Shape, whole.Whole = v.Whole, nil
	return &whole
}

// withAllRanks runs work on rank 0, with a runner whose variables are those of all ranks. Each variable that
// own selects appears once for each rank. If work fails, the other ranks wait until the job is aborted.
func (r runner) withAllRanks(own func(*graph.Var) bool, work func(runner) error) error {
	world := r.options.World
	if world == nil {
		return work(r)
	}
	j := &jointVariables{r.session, world, r.program.Vars, map[*graph.Var]location{}}
	if !r.isLeader() {
		return j.serve()
	}
	all := *r.program
	all.Vars = nil
	add := func(v *graph.Var, at location) { all.Vars, j.locations[v] = append(all.Vars, v), at }
	for i, v := range j.vars {
		add(wholeVar(v), location{i, everyRank})
		for rank := 1; rank < world.Size() && own(v); rank++ {
			theirs := *v
			theirs.Name = fmt.Sprintf("%s@%d", v.Name, rank)
			add(&theirs, location{i, rank})
		}
	}
	if err := work(runner{r.Run, &all, r.session, j}); err != nil {
		return err
	}
	j.announce(request{verb: verbDone})
	return nil
}

// restore gives every rank its saved variables. With another number of ranks, all get rank 0's.
func (r runner) restore() error {
	own := func(v *graph.Var) bool {
		return r.saved.Ranks == r.options.World.Size() && r.saved.file.Lookup(v.Name+"@1") != nil
	}
	return r.withAllRanks(own, func(all runner) error {
		return driver.Fill(all.variables, all.program.Vars, r.saved.file.Lookup)
	})
}

// announce broadcasts rank 0's request, and returns it on every rank.
func (j *jointVariables) announce(r request) request {
	words := []int64{int64(r.verb), int64(r.variable), int64(r.rank), int64(r.offset), int64(r.bytes)}
	j.world.Broadcast(0, mpi.Bytes(words))
	return request{int(words[0]), int(words[1]), int(words[2]), int(words[3]), int(words[4])}
}

// serve takes part in rank 0's requests until there are no more.
func (j *jointVariables) serve() error {
	var buffer []byte
	for {
		r := j.announce(request{})
		if r.verb == verbDone {
			return nil
		}
		buffer = slices.Grow(buffer[:0], r.bytes)[:r.bytes]
		if err := j.perform(r, buffer); err != nil {
			return err
		}
	}
}

// perform does this rank's part of a request. Every rank calls it, since the data goes by broadcast.
func (j *jointVariables) perform(r request, data []byte) error {
	v, me := j.vars[r.variable], j.world.Rank()
	if r.verb == verbRead {
		if r.rank == me {
			if err := j.own.Read(v, r.offset, data); err != nil {
				return err
			}
		}
		j.world.Broadcast(r.rank, data)
		return nil
	}
	j.world.Broadcast(0, data)
	if r.rank != me && r.rank != everyRank {
		return nil
	}
	return j.own.Write(v, r.offset, data)
}

func (j *jointVariables) Read(v *graph.Var, offset int, into []byte) error {
	if at := j.locations[v]; at.rank == everyRank && j.vars[at.variable].Whole == nil {
		return j.own.Read(v, offset, into)
	}
	return j.transfer(verbRead, v, offset, into)
}

func (j *jointVariables) Write(v *graph.Var, offset int, data []byte) error {
	return j.transfer(verbWrite, v, offset, data)
}

// transfer reads or writes bytes of a variable, with one request for each rank that holds some of them.
func (j *jointVariables) transfer(verb int, v *graph.Var, offset int, data []byte) error {
	at := j.locations[v]
	for len(data) > 0 {
		r := request{verb, at.variable, at.rank, offset, len(data)}
		if part := j.vars[at.variable]; part.Whole != nil {
			r.rank, r.offset = offset/part.Bytes(), offset%part.Bytes()
			r.bytes = min(r.bytes, part.Bytes()-r.offset)
		}
		if err := j.perform(j.announce(r), data[:r.bytes]); err != nil {
			return err
		}
		offset, data = offset+r.bytes, data[r.bytes:]
	}
	return nil
}
