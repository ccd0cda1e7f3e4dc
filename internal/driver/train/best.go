package train

// This file keeps the weights of the best evaluation, and ends a run whose evaluations no longer improve.

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"tc/internal/format/safetensors"
	"tc/internal/program"
	"tc/internal/runtime/mpi"
)

const bestKey = "tc.best" // in the metadata of the best weights' file

// A Score is the watched report of one evaluation.
type Score struct {
	Block  string  `json:"block"`
	Report string  `json:"report"`
	Max    bool    `json:"max,omitempty"`
	Step   int     `json:"step"`
	Value  float64 `json:"value"`
}

// measures reports whether the score is of what a block watches now. A resumed program may have changed that.
func (s *Score) measures(block *program.Block) bool {
	return s != nil && s.Block == block.Name && s.Report == block.Keep.Report && s.Max == block.Keep.Max
}

// beats reports whether s is strictly better than another score, which may be nil.
func (s Score) beats(other *Score) bool {
	return finite(s.Value) && (other == nil || s.Max && s.Value > other.Value || !s.Max && s.Value < other.Value)
}

// A standing is how the evaluations have gone so far. It is part of the saved state.
type standing struct {
	Best  *Score `json:"best,omitempty"`
	Stale int    `json:"stale,omitempty"` // evaluations since the best
}

// A contest follows the evaluations of the block that has `keep_min` or `keep_max`.
type contest struct {
	standing
	judgedAt int      // the step of this process's last evaluation, or -1
	before   standing // that evaluation
	over     bool     // patience has run out

	// kept is the score of the weights in the folder. A run that was killed may have written them after its last
	// state, so they can be better than standing.Best.
	kept *Score
}

// at is the standing that a state holds, which is taken before its step's evaluations.
func (c *contest) at(step int) standing {
	if c.judgedAt == step {
		return c.before
	}
	return c.standing
}

// keeper is the block whose evaluations are judged, or nil. Without training there is nothing to choose among.
func keeper(p *program.Program) *program.Block {
	if p.Train == nil {
		return nil
	}
	return p.Keeper()
}

// openContest goes on from the saved state and from the best weights, if the run has them.
func (t *trainer) openContest() contest {
	c := contest{judgedAt: -1}
	if t.saved == nil {
		return c
	}
	c.standing = t.saved.Standing
	block := keeper(t.program)
	if block == nil || !t.isLeader() {
		return c
	}
	if kept, _ := t.folder.keptScore(); kept.measures(block) {
		c.kept = kept
	}
	if c.kept == nil && c.Best.measures(block) {
		t.say("warning: %s of step %d is missing or damaged, so it will hold the best from here on",
			t.folder.path(BestFile), c.Best.Step)
	}
	return c
}

// keptScore is that of the folder's best weights. It is nil for a whole file of that name that no run has judged.
func (f *folder) keptScore() (score *Score, err error) {
	file, err := safetensors.Open(f.path(BestFile))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if json.Unmarshal([]byte(file.Metadata[bestKey]), &score) != nil {
		return nil, nil
	}
	return score, nil
}

// mayEnd reports whether the evaluations that are due could be the last.
func (t *trainer) mayEnd() bool {
	block := keeper(t.program)
	return block != nil && isDue(block, t.step) && block.Keep.Patience > 0 && t.contest.Stale+1 >= block.Keep.Patience
}

// judge counts an evaluation of the keeper, and writes the weights if it is the best. Only rank 0 has the reports.
func (t *trainer) judge(block *program.Block, reports []report) error {
	c, keep := &t.contest, block.Keep
	c.before, c.judgedAt = c.standing, t.step
	if c.Best != nil && !c.Best.measures(block) {
		c.standing = standing{}
	}
	value := reports[slices.IndexFunc(reports, func(r report) bool { return r.name == keep.Report })].value
	score := Score{block.Name, keep.Report, keep.Max, t.step, value}
	if score.beats(c.Best) {
		c.standing = standing{Best: &score}
	} else {
		c.Stale++
	}
	if t.options.World != nil {
		c.standing = mpi.Exchange(t.options.World, c.standing)[0]
	}
	c.over = keep.Patience > 0 && c.Stale >= keep.Patience && t.step < t.steps
	if !t.writesFolder() || !score.beats(c.kept) {
		return nil
	}
	text, err := json.Marshal(score)
	if err != nil {
		return err
	}
	c.kept = &score
	return t.storeWeights(BestFile, map[string]string{bestKey: string(text)})
}

// announceBest says why the run has ended, and which weights were kept.
func (t *trainer) announceBest() {
	block, c := keeper(t.program), &t.contest
	if c.over {
		_, _ = fmt.Fprintf(t.options.Results, "stopped early, at step %d: no better %s in %s\n",
			t.step, block.Keep.Report, english.Plural(c.Stale, "evaluation", ""))
	}
	if c.kept != nil {
		_, _ = fmt.Fprintf(t.options.Results, "%s, best at step %d: %s, kept in %s\n",
			block.Name, c.kept.Step, describe([]report{{c.kept.Report, c.kept.Value}}), t.folder.path(BestFile))
	} else if block != nil && t.writesFolder() {
		t.say("warning: %s was never finite, so there is no %s", block.Keep.Report, BestFile)
	}
}
