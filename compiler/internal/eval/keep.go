package eval

import (
	"slices"

	"tc/internal/base/diag"
	"tc/internal/ir/graph"
	"tc/internal/program"
)

// keepOf reads an eval block's `keep_min`, `keep_max` and `patience`. It returns nil if they are left out.
func (e *evaluator) keepOf(b *program.Block, least, most, patience *argument) *program.Keep {
	chosen := least
	if most.value != nil {
		chosen = most
	}
	switch {
	case least.value != nil && most.value != nil:
		panic(diag.Errorf(most.at, "a block has `keep_min` or `keep_max`, not both"))
	case chosen.value == nil && patience.value != nil:
		panic(diag.Errorf(patience.at, "`patience` needs a report to watch").
			WithHelp("add `keep_min = \"loss\"`, or `keep_max`"))
	case chosen.value == nil:
		return nil
	case patience.value != nil && b.Every == 0:
		panic(diag.Errorf(patience.at, "`patience` counts evaluations, and this block runs only after the last step").
			WithHelp("add `every = 100`"))
	}
	if other := e.program.Keeper(); other != nil {
		panic(diag.Errorf(chosen.at, "only one block may keep the best weights").
			WithNote(other.Keep.Span, "`%s` does so already", other.Name))
	}
	return &program.Keep{Report: chosen.text(), Max: chosen == most, Patience: patience.count(1, 0), Span: chosen.at}
}

// checkKept makes sure that a block has the report that it is to be judged by.
func checkKept(b *program.Block) {
	var reports []string
	for _, result := range b.Main().Results {
		if result.Kind == graph.Mean || result.Kind == graph.Total {
			reports = append(reports, result.Name)
		}
	}
	if b.Keep == nil || slices.Contains(reports, b.Keep.Report) {
		return
	}
	d := diag.Errorf(b.Keep.Span, "`%s` has no report `%s`", b.Name, b.Keep.Report)
	if reports == nil {
		panic(d.WithHelp("add `report(%s = ...)` to the block", b.Keep.Report))
	}
	panic(suggest(d, b.Keep.Report, reports, "it reports"))
}
