package compiler

import (
	"slices"
	"testing"
)

func TestPassesOutOfOrderAreRefused(t *testing.T) {
	for i := range len(passes) - 1 {
		swapped := slices.Clone(passes)
		swapped[i], swapped[i+1] = swapped[i+1], swapped[i]
		if checkOrder(swapped) == nil {
			t.Errorf("nothing says that %s comes before %s", passes[i].name, passes[i+1].name)
		}
	}
}
