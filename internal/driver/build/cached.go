package build

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"encoding/gob"
	"fmt"
	"os"

	"tc/internal/base/cache"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/launch"
)

// Cached is New for one who will only run the plan: the result has no Routines. A plan is a function
// of the graphs, the options and this binary, so it is made once and kept. variant tells apart
// targets of one name.
func Cached(p *graph.Program, opts Options, variant string) (*Plan, error) {
	digest, origins := digestOf(p)
	key := cache.KeyOf("plan", thisBinary(), opts.Target.Name, variant, fmt.Sprintf("%v %#v %q", opts.Precision, opts.Budget, opts.Disable), digest)
	entry, err := cache.Open().Get(key, func() ([]byte, error) {
		plan, err := New(p, opts)
		if err != nil {
			return nil, err
		}
		var encoded bytes.Buffer
		err = gob.NewEncoder(&encoded).Encode(store(plan, origins))
		return encoded.Bytes(), err
	})
	if err != nil {
		return nil, err
	}
	var s stored
	if err := gob.NewDecoder(bytes.NewReader(entry)).Decode(&s); err != nil {
		return nil, fmt.Errorf("reading a plan from the cache: %w", err)
	}
	return s.restore(p, origins), nil
}

// thisBinary changes when tc does. Where it cannot be told, no other process shares it.
func thisBinary() string {
	if path, err := os.Executable(); err == nil {
		if info, err := os.Stat(path); err == nil {
			return fmt.Sprint(path, info.Size(), info.ModTime().UnixNano())
		}
	}
	return rand.Text()
}

// digestOf spells out all of a program that a plan depends on, and lists its nodes' origins. A plan
// refers to those by position, so it holds after an edit that only moves lines.
func digestOf(p *graph.Program) (string, []*graph.Origin) {
	var d []byte
	ints := func(values ...int) {
		d = binary.AppendUvarint(d, uint64(len(values)))
		for _, v := range values {
			d = binary.AppendVarint(d, int64(v))
		}
	}
	ops := map[graph.Op]int{}
	for _, v := range p.Vars {
		next := len(ops)
		ops[graph.Read{Var: v}], ops[graph.Assign{Var: v}] = next, next+1
		d = fmt.Appendln(d, v.Kind, v.Type)
	}
	origins, positions := []*graph.Origin{nil}, map[*graph.Origin]int{nil: 0}
	for _, r := range routinesOf(p) {
		d = fmt.Appendf(d, "%q %d %t", r.Name, p.Ranks, r.Block == p.Train)
		if r.Block != nil {
			ints(r.Block.Accumulate)
		}
		for _, field := range r.Graph.Inputs {
			d = fmt.Appendln(d, field.Type)
		}
		for _, result := range r.Graph.Results {
			ints(int(result.Kind), result.Node.ID)
		}
		for _, n := range r.Graph.Assigns {
			ints(n.ID)
		}
		for _, n := range r.Graph.Nodes() {
			if _, known := ops[n.Op]; !known {
				next := len(ops)
				ops[n.Op], d = next, fmt.Appendf(d, "%#v", n.Op)
			}
			if _, known := positions[n.Origin]; !known {
				positions[n.Origin], origins = len(origins), append(origins, n.Origin)
			}
			ints(n.ID, ops[n.Op], int(n.DType), positions[n.Origin], int(n.Stage), n.Round, n.Checkpoint, int(n.Sweep), len(n.In))
			ints(n.Shape...)
			for _, in := range n.In {
				d = binary.AppendUvarint(d, uint64(in.ID))
			}
		}
	}
	return string(d), origins
}

// stored is a plan with positions in place of pointers into its program.
type stored struct {
	Launch     launch.Program // without its maps
	Vars       []launch.Slot
	Routines   []*launch.Routine
	Origins    []int // of all launches, in order
	Unbudgeted int
	Recompute  float64
}

func init() {
	for _, heavy := range []kernel.Heavy{
		&kernel.MatMul{}, &kernel.Conv{}, &kernel.Attention{}, &kernel.Scan{}, &kernel.TopK{}, &kernel.ScatterAdd{}, &kernel.Collective{},
		&kernel.Batch{},
	} {
		gob.Register(heavy)
	}
}

// store takes the plan apart.
func store(plan *Plan, origins []*graph.Origin) *stored {
	positions := make(map[*graph.Origin]int, len(origins))
	for i, origin := range origins {
		positions[origin] = i
	}
	s := &stored{Launch: *plan.Launch, Unbudgeted: plan.Unbudgeted, Recompute: plan.Recompute}
	s.Launch.Vars, s.Launch.Routines = nil, nil
	for _, v := range plan.Program.Vars {
		s.Vars = append(s.Vars, plan.Launch.Vars[v])
	}
	for _, r := range plan.Routines {
		routine := plan.Launch.Routines[r.Graph]
		for i := range routine.Launches {
			l := &routine.Launches[i]
			s.Origins, l.Origin = append(s.Origins, positions[l.Origin]), nil
		}
		s.Routines = append(s.Routines, routine)
	}
	return s
}

func (s *stored) restore(p *graph.Program, origins []*graph.Origin) *Plan {
	launches := new(s.Launch)
	launches.Vars, launches.Routines = map[*graph.Var]launch.Slot{}, map[*graph.Graph]*launch.Routine{}
	for i, v := range p.Vars {
		launches.Vars[v] = s.Vars[i]
	}
	for i, r := range routinesOf(p) {
		launches.Routines[r.Graph] = s.Routines[i]
		for k := range s.Routines[i].Launches {
			s.Routines[i].Launches[k].Origin, s.Origins = origins[s.Origins[0]], s.Origins[1:]
		}
	}
	return &Plan{Program: p, Launch: launches, Arena: launches.Arena, Unbudgeted: s.Unbudgeted, Recompute: s.Recompute}
}
