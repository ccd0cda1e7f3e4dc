// Package profile times each launch of a run, and says where the time went.
package profile

import (
	"time"

	"tc/internal/ir/graph"
	"tc/internal/ir/launch"
	"tc/internal/runtime/device"
)

// A Recorder is a device that runs one launch at a time, and times each.
type Recorder struct {
	device.Stepper
	program  *graph.Program
	launches *launch.Program
	timings  map[*graph.Graph]*timings
}

// timings are those of one graph's launches.
type timings struct {
	runs        int
	total, last []time.Duration // by launch
}

// counted is how many runs the totals hold. The first, which touches the arena's pages and fills
// the caches, counts only while it is the only one.
func (t *timings) counted() int { return max(t.runs-1, 1) }

// Record wraps a device that runs the launches of a program.
func Record(d device.Stepper, p *graph.Program, launches *launch.Program) *Recorder {
	return &Recorder{d, p, launches, map[*graph.Graph]*timings{}}
}

// Submit implements device.Device.
func (r *Recorder) Submit(g *graph.Graph, count graph.Count, inputs [][]byte) error {
	t := r.timings[g]
	if t == nil {
		n := len(r.launches.Routines[g].Launches)
		t = &timings{total: make([]time.Duration, n), last: make([]time.Duration, n)}
		r.timings[g] = t
	}
	if t.runs++; t.runs == 2 {
		clear(t.total)
	}
	return r.Step(g, count, inputs, func(launch int, took time.Duration) {
		t.total[launch] += took
		t.last[launch] = took
	})
}

// graphs lists those of a block that have run.
func (r *Recorder) graphs(block *graph.Block) (graphs []*graph.Graph) {
	for _, g := range []*graph.Graph{block.Early, block.Main, block.Short} {
		if r.timings[g] != nil {
			graphs = append(graphs, g)
		}
	}
	return graphs
}

func phase(l launch.Launch) string {
	if l.Replay {
		return "recomputation"
	}
	return l.Stage.String()
}
