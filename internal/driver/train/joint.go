package train

import (
	"fmt"
	"slices"
	"strings"

	"tc/internal/driver"
	"tc/internal/ir/graph"
	"tc/internal/runtime/mpi"
)

// joint is all ranks' variables as rank 0 saves and restores them: a split state is whole,
// and where ranks differ, rank 2's `total` is `total@2`. The other ranks serve its reads and writes.
type joint struct {
	own    driver.Variables // this rank's
	world  *mpi.World
	vars   []*graph.Var // this rank's
	places map[*graph.Var]place
}

// A place is a variable of the program, on one rank or on everyRank.
type place struct{ variable, rank int }

const everyRank = -1

// A request is what rank 0 asks of the others, in words.
type request struct{ verb, variable, rank, offset, bytes int }

const (
	done = iota
	read
	write
)

// isOfAnotherRank recognises the saved name of a rank's own copy. No path has an @.
func isOfAnotherRank(name string) bool { return strings.Contains(name, "@") }

// wholeVar is v as it is saved.
func wholeVar(v *graph.Var) *graph.Var {
	if v.Whole == nil {
		return v
	}
	whole := *v
	whole.Shape, whole.Whole = v.Whole, nil
	return &whole
}

// jointly has rank 0 do work on the variables of all ranks. It has the copies of the other ranks
// for those variables that own names. If work fails, the others are left waiting for the job to end.
func (m machine) jointly(own func(*graph.Var) bool, work func(machine) error) error {
	world := m.options.World
	if world == nil {
		return work(m)
	}
	j := &joint{m.session, world, m.program.Vars, map[*graph.Var]place{}}
	if !m.leads() {
		return j.serve()
	}
	all := *m.program
	all.Vars = nil
	add := func(v *graph.Var, at place) { all.Vars, j.places[v] = append(all.Vars, v), at }
	for i, v := range j.vars {
		add(wholeVar(v), place{i, everyRank})
		for rank := 1; rank < world.Size() && own(v); rank++ {
			theirs := *v
			theirs.Name = fmt.Sprintf("%s@%d", v.Name, rank)
			add(&theirs, place{i, rank})
		}
	}
	if err := work(machine{m.Run, &all, m.session, j}); err != nil {
		return err
	}
	j.announce(request{verb: done})
	return nil
}

// restore gives every rank its saved variables. With another number of ranks, all get rank 0's.
func (m machine) restore() error {
	own := func(v *graph.Var) bool {
		return m.saved.Ranks == m.options.World.Size() && m.saved.file.Lookup(v.Name+"@1") != nil
	}
	return m.jointly(own, func(m machine) error { return driver.Fill(m.variables, m.program.Vars, m.saved.file.Lookup) })
}

// announce returns rank 0's request.
func (j *joint) announce(r request) request {
	words := []int64{int64(r.verb), int64(r.variable), int64(r.rank), int64(r.offset), int64(r.bytes)}
	j.world.Broadcast(0, mpi.Bytes(words))
	return request{int(words[0]), int(words[1]), int(words[2]), int(words[3]), int(words[4])}
}

func (j *joint) serve() error {
	var buffer []byte
	for {
		r := j.announce(request{})
		if r.verb == done {
			return nil
		}
		buffer = slices.Grow(buffer[:0], r.bytes)[:r.bytes]
		if err := j.do(r, buffer); err != nil {
			return err
		}
	}
}

// do is each rank's part in a request.
func (j *joint) do(r request, data []byte) error {
	v, me := j.vars[r.variable], j.world.Rank()
	if r.verb == read {
		if r.rank == me {
			if err := j.own.Read(v, r.offset, data); err != nil {
				return err
			}
		}
		j.world.Broadcast(r.rank, data)
		return nil
	}
	if j.world.Broadcast(0, data); r.rank != me && r.rank != everyRank {
		return nil
	}
	return j.own.Write(v, r.offset, data)
}

func (j *joint) Read(v *graph.Var, offset int, into []byte) error {
	if at := j.places[v]; at.rank == everyRank && j.vars[at.variable].Whole == nil {
		return j.own.Read(v, offset, into)
	}
	return j.move(read, v, offset, into)
}

func (j *joint) Write(v *graph.Var, offset int, data []byte) error {
	return j.move(write, v, offset, data)
}

// move makes a request of each rank that has some of the bytes.
func (j *joint) move(verb int, v *graph.Var, offset int, data []byte) error {
	at := j.places[v]
	for len(data) > 0 {
		r := request{verb, at.variable, at.rank, offset, len(data)}
		if part := j.vars[at.variable]; part.Whole != nil {
			r.rank, r.offset = offset/part.Bytes(), offset%part.Bytes()
			r.bytes = min(r.bytes, part.Bytes()-r.offset)
		}
		if err := j.do(j.announce(r), data[:r.bytes]); err != nil {
			return err
		}
		offset, data = offset+r.bytes, data[r.bytes:]
	}
	return nil
}
