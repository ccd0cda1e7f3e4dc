package tests

import (
	"fmt"
	"path/filepath"
	"testing"
)

// The last 133 rows of a tensor of this size lie past element 2^31.
const hugeRows, hugeColumns = 32_900, 65_539

// runHuge runs a program whose block `check` must keep a tensor of that size in memory, and
// compares element i of each output with want's.
func runHuge(t *testing.T, elementBytes int, program string, want map[string]func(i int) int) {
	t.Helper()
	long(t)
	out := t.TempDir()
	header := fmt.Sprintf("R, C = %d, %d\nrow, column = arange(R)[:, none], arange(C)\n", hugeRows, hugeColumns)
	model := write(t, filepath.Join(t.TempDir(), "model.tl"), header+program)
	tc(t, "run", model, "--target", "cpu", "--disable", "chunk", "--out", out)
	if arena := readSummary(t, out).Arena; arena < hugeRows*hugeColumns*elementBytes {
		t.Errorf("an arena of %d bytes cannot have held the tensor", arena)
	}
	outputs := readTensors(t, out, "check.safetensors")
	requireSameKeys(t, "outputs", keysOf(outputs), keysOf(want))
	for name, got := range outputs {
		for i := range got.Shape.Elements() {
			if expected := want[name](i); got.At(i) != float64(expected) {
				t.Errorf("%s[%d] is %g, want %d", name, i, got.At(i), expected)
				break
			}
		}
	}
}

func keysOf[V any](m map[string]V) map[string]bool {
	keys := map[string]bool{}
	for key := range m {
		keys[key] = true
	}
	return keys
}

func sumOf(n int, term func(int) int) (sum int) {
	for i := range n {
		sum += term(i)
	}
	return sum
}

// periodic remembers the first period values of f, which then repeat.
func periodic(period int, f func(int) int) func(int) int {
	values := make([]int, period)
	for i := range values {
		values[i] = f(i)
	}
	return func(i int) int { return values[i%period] }
}

func TestHugeTensorOfBytes(t *testing.T) {
	const R, C = hugeRows, hugeColumns
	at := func(i, j int) int { return (7*i+3*j)%251 + 1 }
	topsInRow := periodic(251, func(i int) int { return sumOf(C, func(j int) int { return at(i, j) / 251 }) })
	runHuge(t, 1, `
state x = u8((7 * row + 3 * column) % 251)
eval check {
    set x = u8(x + 1)
    ids = R - 1 - 50 * arange(4) + step
    output(row_sums = sum(x, dim = 1), column_sums = sum(x, dim = 0), tops = sum(x == 251))
    output(tail = flatten(x)[-100:], last_column = x[:, -1], reversed = x[::-1].T[5])
    output(rows = x[ids], gathered = gather(x, 0, ids[none]), joined = cat([x, x[:1]])[-2:])
}`, map[string]func(int) int{
		"row_sums":    periodic(251, func(i int) int { return sumOf(C, func(j int) int { return at(i, j) }) }),
		"column_sums": periodic(251, func(j int) int { return sumOf(R, func(i int) int { return at(i, j) }) }),
		"tops":        func(int) int { return sumOf(R, topsInRow) },
		"tail":        func(j int) int { return at(R-1, C-100+j) },
		"last_column": func(i int) int { return at(i, C-1) },
		"reversed":    func(i int) int { return at(R-1-i, 5) },
		"rows":        func(n int) int { return at(R-1-50*(n/C), n%C) },
		"gathered":    func(j int) int { return at(R-1-50*j, j) },
		"joined":      func(n int) int { return at((R-1+n/C)%R, n%C) },
	})
}

// Every sum here is a whole number below 2^24, so it is exact in any order.
func TestHugeProduct(t *testing.T) {
	const R, C = hugeRows, hugeColumns
	at := func(i, j int) int { return i%11*(j%7) + 1 }
	// Element n of these is for row or column n/2, with the weights j%2 if n is even and j%3 if it is odd.
	rightSums := periodic(22, func(n int) int {
		return sumOf(C, func(j int) int { return at(n/2, j) * (j % (2 + n%2)) })
	})
	leftSums := periodic(14, func(n int) int {
		return sumOf(R, func(i int) int { return at(i, n/2) * (i % (2 + n%2)) })
	})
	runHuge(t, 4, `
eval check {
    y = f32(cat([row % 11, ones_like(row)], dim = 1)) @ f32(stack([column % 7, ones_like(column)]))
    output(right = y @ f32(stack([column % 2, column % 3], dim = 1)))
    output(left = f32(cat([row % 2, row % 3], dim = 1)).T @ y)
    output(row_sums = sum(y, dim = 1), column_tops = amax(y + 100 * (row > R - 20), dim = 0))
    output(last_rows = y[R - 2 + arange(2) + step])
}`, map[string]func(int) int{
		"right":       rightSums,
		"left":        func(n int) int { return leftSums(n%C*2 + n/C) },
		"row_sums":    periodic(11, func(i int) int { return sumOf(C, func(j int) int { return at(i, j) }) }),
		"column_tops": periodic(7, func(j int) int { return at(10, j) + 100 }),
		"last_rows":   func(n int) int { return at(R-2+n/C, n%C) },
	})
}
