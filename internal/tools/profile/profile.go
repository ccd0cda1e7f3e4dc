// Package profile times each launch of a run, and says where the time went.
package profile

import (
	"iter"
	"time"

	"tc/internal/driver"
	"tc/internal/ir/launch"
	"tc/internal/program"
)

// A Recorder holds the times of a session's launches.
type Recorder struct {
	program  *program.Program
	launches *launch.Program
	timings  []timings // by routine

	session *driver.Session
	waited  time.Duration // by the session, up to the last launch
}

// timings are those of one routine's launches.
type timings struct {
	runs        int
	total, last []time.Duration // by launch
	waited      []time.Duration // for transfers, since the launch before
}

// counted is how many runs the totals hold. The first, which touches the arena's pages and fills
// the caches, counts only while it is the only one.
func (t *timings) counted() int { return max(t.runs-1, 1) }

// Record makes a session run one launch at a time, and times each. It returns nil if the session's
// device has no launches.
func Record(s *driver.Session) *Recorder {
	r := &Recorder{program: s.Plan.Program, launches: s.Plan.Launch, session: s}
	for _, routine := range r.launches.Routines {
		byLaunch := func() []time.Duration { return make([]time.Duration, len(routine.Launches)) }
		r.timings = append(r.timings, timings{total: byLaunch(), last: byLaunch(), waited: byLaunch()})
	}
	if !s.TimeLaunches(r.add) {
		return nil
	}
	return r
}

func (r *Recorder) add(routine, launch int, took time.Duration) {
	t := &r.timings[routine]
	if launch == 0 {
		t.runs++
		if t.runs == 2 { // discard the first run; see counted
			clear(t.total)
			clear(t.waited)
		}
	}
	t.total[launch] += took
	t.last[launch] = took
	t.waited[launch] += r.session.Waited() - r.waited
	r.waited = r.session.Waited()
}

// ran yields the routines of a block that have run, by number.
func (r *Recorder) ran(block *program.Block) iter.Seq2[int, program.Routine] {
	return func(yield func(int, program.Routine) bool) {
		for i, routine := range r.program.Routines() {
			if routine.Block == block && r.timings[i].runs > 0 && !yield(i, routine) {
				return
			}
		}
	}
}
