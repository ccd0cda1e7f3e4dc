package driver

import (
	"fmt"
	"slices"
	"strconv"

	"tc/compiler"
	"tc/internal/base/diag"
	"tc/internal/base/host"
	"tc/internal/driver/build"
	"tc/internal/program"
)

// Fitted is the largest value of a const that fits a budget.
type Fitted struct {
	Const  string `json:"const"`
	Budget int    `json:"budget_bytes"`
	Value  int    `json:"value"`
	Plain  int    `json:"value_without_recomputation"` // 0 if there is none

	offloading bool
}

func (f *Fitted) String() string {
	text := fmt.Sprintf("The largest %s that fits in %s is %d", f.Const, host.Size(f.Budget), f.Value)
	means := "recomputation"
	if f.offloading {
		means += " or offloading"
	}
	switch f.Plain {
	case 0:
		return fmt.Sprintf("%s; none fits without %s.", text, means)
	case f.Value:
		return fmt.Sprintf("%s, with no %s.", text, means)
	}
	return fmt.Sprintf("%s; without %s it is %d.", text, means, f.Plain)
}

// Fit finds the largest value of a const whose plan fits the budget, or else the free memory. It leaves the
// const set to that value, and the budget to those bytes, for later plans.
func (c *Compiler) Fit(p *program.Program, name string) (*Fitted, error) {
	start, err := integerConst(p, name)
	if err != nil {
		return nil, err
	}
	f := &Fitted{Const: name, offloading: c.build.Offload.Enabled}
	if f.Budget, err = c.budgetInBytes(p); err != nil {
		return nil, err
	}
	var refusal error // for the last value that was planned, in case none fits
	// arena gives build.Largest the arena's size as a function of the const's value.
	arena := func(budget build.Budget) func(int) (int, error) {
		return func(value int) (int, error) {
			c.Set[name], c.build.Budget = strconv.Itoa(value), budget
			p, _, err := compiler.Load(c.Path, c.Source.Source, nil)
			if err != nil {
				return 0, build.ErrInvalid
			}
			plan, err := c.Plan(p)
			if err != nil {
				return 0, err
			}
			refusal = &build.BudgetError{Budget: f.Budget, Least: plan}
			return plan.Arena, nil
		}
	}
	if f.Plain, err = build.Largest(start, f.Budget, arena(build.Budget{})); err != nil {
		return nil, err
	}
	if f.Value, err = build.Largest(max(f.Plain, 1), f.Budget, arena(build.Least)); err != nil {
		return nil, err
	}
	f.Value = max(f.Value, f.Plain)
	if f.Value == 0 {
		c.Options.Say("no value of %s fits; this is the smallest:", name)
		return nil, refusal
	}
	c.Set[name], c.build.Budget = strconv.Itoa(f.Value), build.Bytes(f.Budget)
	return f, nil
}

func integerConst(p *program.Program, name string) (int, error) {
	var names []string
	for _, c := range p.Consts {
		if c.Name == name && c.IsInt {
			return strconv.Atoi(c.Value)
		}
		names = append(names, c.Name)
	}
	if slices.Contains(names, name) {
		return 0, badOption("--fit: the const %s is not an integer", name)
	}
	if nearest := diag.Nearest(name, names); nearest != "" {
		return 0, badOption("--fit: the program has no const %s; did you mean %s?", name, nearest)
	}
	return 0, badOption("--fit: the program has no const %s; declare one, as in `const %[1]s = 64`", name)
}

// budgetInBytes is the budget that Fit searches within. A percentage is of p's arena without a budget.
func (c *Compiler) budgetInBytes(p *program.Program) (int, error) {
	budget := c.build.Budget
	switch budget {
	case build.Least:
		return 0, badOption("--fit needs a size as its --budget, not min")
	case build.Budget{}:
		return c.backend.free()
	}
	c.build.Budget = build.Budget{}
	plan, err := c.Plan(p)
	if err != nil {
		return 0, err
	}
	return budget.Limit(plan.Unbudgeted), nil
}
