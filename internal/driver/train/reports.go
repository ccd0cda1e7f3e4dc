package train

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tc/internal/driver"
	"tc/internal/ir/graph"
	"tc/internal/program"
)

// A report is a number that a block logs for an update or an evaluation.
type report struct {
	name  string
	value float64
}

// A tally gathers a block's reports over the batches of one update or evaluation.
type tally struct {
	sums    []sum
	reports []report
}

// A sum accumulates one report over batches.
type sum struct {
	name                   string
	total                  bool // the report is a total, not a mean
	batches                int
	last, weighted, weight float64 // the last value, the sum of values times weights, and the sum of weights
}

func newTally(block *program.Block) *tally {
	t := &tally{}
	for _, result := range block.Main().Results {
		if result.Kind == graph.Mean || result.Kind == graph.Total {
			t.sums = append(t.sums, sum{name: result.Name, total: result.Kind == graph.Total})
		}
	}
	return t
}

// add counts a batch's reports. See graph.Mean for how a mean is weighted.
func (t *tally) add(b driver.Batch) {
	find := func(kind graph.ResultKind, name string) (float64, bool) {
		i := slices.IndexFunc(b.Graph.Results, func(r graph.Result) bool { return r.Kind == kind && r.Name == name })
		if i < 0 {
			return 0, false
		}
		return b.Result(i).At(0), true
	}
	defaultWeight, ok := find(graph.Weight, "")
	if !ok {
		defaultWeight = float64(b.Graph.Rows())
	}
	for i := range t.sums {
		s := &t.sums[i]
		if value, ok := find(graph.Total, s.name); ok {
			s.add(value, 1)
		} else if value, ok := find(graph.Mean, s.name); ok {
			weight, ok := find(graph.Weight, s.name)
			if !ok {
				weight = defaultWeight
			}
			s.add(value, weight)
		}
	}
}

func (s *sum) add(value, weight float64) {
	s.batches++
	s.last = value
	if weight != 0 { // a mean over nothing may well be NaN
		s.weighted += value * weight
		s.weight += weight
	}
}

// take returns the reports, valid until its next call, and starts the sums again.
func (t *tally) take() []report {
	t.reports = t.reports[:0]
	for i, s := range t.sums {
		value := s.weighted / s.weight
		switch {
		case s.total:
			value = s.weighted
		case s.batches == 1 || s.weight == 0:
			value = s.last
		}
		t.reports = append(t.reports, report{s.name, value})
		t.sums[i] = sum{name: s.name, total: s.total}
	}
	return t.reports
}

// describe prints reports for people.
func describe(reports []report) string {
	parts := make([]string, len(reports))
	for i, r := range reports {
		text := strconv.FormatFloat(r.value, 'g', 5, 64)
		if r.value == float64(int32(r.value)) {
			text = strconv.Itoa(int(r.value))
		}
		parts[i] = r.name + " " + text
	}
	return strings.Join(parts, ", ")
}

// A termsCheck notices an update whose batches average their losses over different counts.
type termsCheck struct {
	first  []float64 // the counts of the update's first batch
	warned bool
}

// add returns a warning, once in a run.
func (c *termsCheck) add(b driver.Batch) (warning string) {
	nth := 0
	for i, result := range b.Graph.Results {
		if result.Kind != graph.Terms || c.warned {
			continue
		}
		count := b.Result(i).At(0)
		if nth == len(c.first) {
			c.first = append(c.first, count)
		} else if count != c.first[nth] {
			c.warned = true
			return fmt.Sprintf("warning: %v: one batch's loss is a mean over %g, and another's over %g, "+
				"so an update takes a mean of means\n"+
				"  give `minimize` each batch's count, as in `weight = sum(y != -100)`",
				result.Span, c.first[nth], count)
		}
		nth++
	}
	return ""
}

func (c *termsCheck) endUpdate() { c.first = c.first[:0] }
