package cu

import "testing"

// UseWidePositions gives every kernel 64-bit positions, until the test ends.
func UseWidePositions(t *testing.T) {
	before := narrowLimit
	narrowLimit = 0
	t.Cleanup(func() { narrowLimit = before })
}
