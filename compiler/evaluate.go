package compiler

import (
	"tc/compiler/internal/eval"
	"tc/internal/base/diag"
	"tc/internal/ir/graph"
)

// Source is how a program is read: its --set values, its files and its short batches.
type Source = eval.Options

// An Observation is what a name stood for at one moment.
type Observation = eval.Observation

// Evaluate runs the compile-time part of the program at path, and returns what remains with the
// warnings. A mistake in the program is a *diag.Diagnostic.
func Evaluate(path string, source Source) (*graph.Program, []*diag.Diagnostic, error) {
	return eval.Program(path, source)
}
