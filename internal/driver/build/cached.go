package build

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/gob"
	"fmt"
	"os"
	"strconv"

	"tc/internal/base/cache"
	"tc/internal/ir/graph"
	"tc/internal/ir/launch"
	"tc/internal/program"
)

// Cached is like New, for a caller that will only run the plan: the result has no Routines. A plan depends
// only on the graphs, the options and this binary, so it is cached on disk. variant distinguishes targets
// that have the same name, such as GPU architectures.
func Cached(p *program.Program, opts Options, variant string) (*Plan, error) {
	places, numbers := placesOf(p)
	choices := fmt.Sprintf("%v %#v %q %d %v", opts.Precision, opts.Budget, opts.Disable, opts.TileBytes, opts.Offload)
	key := cache.KeyOf("plan", thisBinary(), opts.Target.Name, variant, choices, digestOf(p, numbers))
	entry, err := cache.Open().Get(key, func() ([]byte, error) {
		plan, err := New(p, opts)
		if err != nil {
			return nil, err
		}
		var encoded bytes.Buffer
		err = gob.NewEncoder(&encoded).Encode(stored{plan.Launch, plan.Unbudgeted, plan.Recompute, plan.Moved})
		return encoded.Bytes(), err
	})
	if err != nil {
		return nil, err
	}
	var s stored
	if err := gob.NewDecoder(bytes.NewReader(entry)).Decode(&s); err != nil {
		return nil, fmt.Errorf("reading a plan from the cache: %w", err)
	}
	s.Launch.Places = places // an edit may have moved source lines since the plan was cached
	return &Plan{
		Program: p, Launch: s.Launch, Arena: s.Launch.Arena, Unbudgeted: s.Unbudgeted, Recompute: s.Recompute,
		Moved: s.Moved, Offload: opts.Offload,
	}, nil
}

// stored is what the cache keeps of a plan.
type stored struct {
	Launch     *launch.Program
	Unbudgeted int
	Recompute  float64
	Moved      [2]int
}

// thisBinary identifies the running executable. If that cannot be found, it returns a random text, so
// that no cached plan is ever used.
func thisBinary() string {
	if path, err := os.Executable(); err == nil {
		if info, err := os.Stat(path); err == nil {
			return fmt.Sprint(path, info.Size(), info.ModTime().UnixNano())
		}
	}
	return rand.Text()
}

// digestOf hashes a program's printed graphs. It prints a place as its number, so that an edit which
// only moves lines keeps the digest.
func digestOf(p *program.Program, places map[*graph.Origin]int) string {
	hash := sha256.New()
	placeNumber := func(o *graph.Origin) string { return strconv.Itoa(places[o]) }
	for _, v := range p.Vars {
		fmt.Fprintln(hash, v.Name, v.Type, v.Use, p.Holder(v).Name)
	}
	for _, r := range p.Routines() {
		fmt.Fprintln(hash, r.Name, p.Ranks, r.Block == p.Train)
		if r.Block != nil {
			fmt.Fprintln(hash, r.Block.Accumulate)
		}
		_ = graph.Print(hash, r.Graph, placeNumber) // writing to a hash cannot fail
	}
	return string(hash.Sum(nil))
}
