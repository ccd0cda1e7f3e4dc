package cu

import "testing"

// UseWidePositions gives every kernel 64-bit positions, until the test ends.
func UseWidePositions(t *testing.T) {
	before := narrowLimit
	narrowLimit = 0
	t.Cleanup(func() { narrowLimit = before })
}

// UseWholeHeads gives each head of attention's gradient a block however few they are, until the test ends.
func UseWholeHeads(t *testing.T) {
	before := leastBusy
	leastBusy = 0
	t.Cleanup(func() { leastBusy = before })
}
