package driver

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tc/internal/base/diag"
	"tc/internal/ir/graph"
	"tc/internal/program"
)

// CheckOnly refuses a value of --only that is not "" or the name of a block.
func CheckOnly(p *program.Program, only string) error {
	var names []string
	for _, block := range p.Blocks() {
		names = append(names, block.Name)
	}
	if only == "" || slices.Contains(names, only) {
		return nil
	}
	return fmt.Errorf("--only: there is no block %q; the program has %s%s",
		only, cmp.Or(strings.Join(names, ", "), "none"), diag.Suggest(only, names))
}

// selected is the part of a program that Options.Only names.
func (c *Compiler) selected(p *program.Program) (*program.Program, error) {
	if err := CheckOnly(p, c.Options.Only); err != nil || c.Options.Only == "" {
		return p, err
	}
	return p.Only(c.Options.Only, func(*graph.Var) bool { return false }), nil
}
