package cu

import "testing"

// UseWidePositions gives every kernel 64-bit positions, until the test ends.
func UseWidePositions(t *testing.T) {
	before := limit32Bit
	limit32Bit = 0
	t.Cleanup(func() { limit32Bit = before })
}

// UseWholeHeads gives each head of attention's gradient a block however few they are, until the test ends.
func UseWholeHeads(t *testing.T) {
	before := minWaveUse
	minWaveUse = 0
	t.Cleanup(func() { minWaveUse = before })
}
