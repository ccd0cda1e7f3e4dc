package build

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// A Budget is the most that the arena may take. The zero Budget is none.
type Budget struct {
	bytes int
	share float64 // of the arena without a budget
	least bool
}

// Least is the budget of the smallest plan that the planner finds.
var Least = Budget{least: true}

// Bytes is a budget of n bytes, which is positive.
func Bytes(n int) Budget { return Budget{bytes: max(n, 1)} }

var (
	sizePattern = regexp.MustCompile(`^([0-9][0-9_]*\.?[0-9]*|\.[0-9]+) *([a-z%]*)$`)
	units       = map[string]float64{
		"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
		"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
		"k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40,
	}
)

// ParseBudget reads a size (6GiB, 500MB, 1048576), a share (60%) or min. The empty text is no budget.
func ParseBudget(text string) (Budget, error) {
	plain := strings.ToLower(strings.TrimSpace(text))
	switch plain {
	case "":
		return Budget{}, nil
	case "min":
		return Least, nil
	}
	if parts := sizePattern.FindStringSubmatch(plain); parts != nil {
		number, err := strconv.ParseFloat(strings.ReplaceAll(parts[1], "_", ""), 64)
		if unit, ok := units[parts[2]]; err == nil && ok {
			return Bytes(int(min(number*unit, math.MaxInt64/2))), nil
		}
		if err == nil && parts[2] == "%" {
			return Budget{share: min(max(number/100, math.SmallestNonzeroFloat64), 1)}, nil
		}
	}
	return Budget{}, fmt.Errorf("%q is not a budget: "+
		"write a size (6GiB, 500MB, 1048576), a share of the unbudgeted arena (60%%), or min", text)
}

// Limit is the budget in bytes, given the arena without one. It is 0 for none, and for Least.
func (b Budget) Limit(unbudgeted int) int {
	if b.share > 0 {
		return max(1, int(b.share*float64(unbudgeted)))
	}
	return b.bytes
}

// A BudgetError says that no plan was found within a budget.
type BudgetError struct {
	Budget int
	Least  *Plan // the smallest that was found
}

func (e *BudgetError) Error() string {
	return fmt.Sprintf("the budget of %d bytes cannot be met: the least that would do is %d bytes",
		e.Budget, e.Least.Arena)
}
