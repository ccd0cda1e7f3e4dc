package cu

import (
	"fmt"
	"slices"

	"tc/codegen/internal/clike"
	"tc/internal/ir/kernel"
)

// A transposition prints an elementwise loop in tiles of 32 x 32. The views that are dense along another axis than the
// lane axis go through shared memory, so that every access to global memory is coalesced.
type transposition struct {
	body
	across  int   // that other axis
	inTiles []int // the loads and stores that go through shared memory
}

// transposition returns false if no access needs a tile, or if tiles are not worth it.
func (w *writer) transposition(lane int) (transposition, bool) {
	const (
		maxTiles = 8 // of 4 KiB each
		// In a narrower matrix most of a tile's threads would be idle, and strided accesses hit the cache anyway.
		minSide = 12
	)
	if lane < 0 {
		return transposition{}, false
	}
	t := transposition{body: w.body(lane, 1)}
	t.across = w.denseAxis(lane)
	if t.across < 0 || min(t.Axes[lane].Size, t.Axes[t.across].Size) < minSide {
		return t, false
	}
	for i, instr := range t.Body {
		moves := instr.Op == kernel.Load || instr.Op == kernel.Store
		if moves && isUnit(instr.Strides[t.across]) && jumps(instr.Strides[lane]) {
			t.inTiles = append(t.inTiles, i)
		}
	}
	return t, len(t.inTiles) > 0 && len(t.inTiles) <= maxTiles
}

func (t transposition) print() {
	axes := slices.DeleteFunc(firstAxes(len(t.Axes)), func(axis int) bool { return axis == t.lane || axis == t.across })
	tilesAlong := func(axis int) int { return clike.CeilDiv(t.Axes[axis].Size, warp) }
	tiles := append(t.counts(axes, 1), tilesAlong(t.across), tilesAlong(t.lane))
	t.begin(usualThreads, t.Points())
	t.includeFunctions()
	t.entry("", tiles.Elements(), 0, func() {
		t.randomKeys()
		tile := unflatten("blockIdx.x", tiles)
		for i, axis := range axes {
			t.Line("const Offset i%d = %s;", axis, tile[i])
		}
		for i, axis := range []int{t.across, t.lane} {
			t.Line("const Offset first%d = Offset(%s) * %d;", axis, tile[len(axes)+i], warp)
		}
		for _, i := range t.inTiles {
			// The extra column avoids bank conflicts.
			t.Line("__shared__ %s;", t.declaration(i, fmt.Sprintf("tile%d[%d][%d]", i, warp, warp+1)))
		}
		if t.moveTiles(kernel.Load, func(i int) { t.Line("tile%d[y][x] = %s;", i, t.value(i)) }) {
			t.Line("__syncthreads();")
		}
		t.eachPoint(t.lane, t.across, func() {
			for _, i := range t.Sections()[0].Row {
				switch instr := t.Body[i]; {
				case !slices.Contains(t.inTiles, i):
					t.instr(i)
				case instr.Op == kernel.Load:
					t.Line("const auto v%[1]d = tile%[1]d[x][y];", i)
				default:
					t.Line("tile%d[x][y] = v%d;", i, instr.Args[0])
				}
			}
		})
		if len(t.withOp(kernel.Store, t.inTiles)) > 0 {
			t.Line("__syncthreads();")
		}
		t.moveTiles(kernel.Store, func(i int) {
			t.Line("%swrite(%s, tile%d[y][x]);", t.storeGuard(i), t.address(i, false), i)
		})
	})
}

// moveTiles prints the loop that fills the loads' tiles, or empties the stores'. It reports whether there are any.
func (t transposition) moveTiles(op kernel.Opcode, move func(i int)) bool {
	instrs := t.withOp(op, t.inTiles)
	if len(instrs) > 0 {
		t.eachPoint(t.across, t.lane, func() {
			for _, i := range instrs {
				move(i)
			}
		})
	}
	return len(instrs) > 0
}

// eachPoint prints a loop over the tile, in which a warp lies along the axis x.
func (t transposition) eachPoint(x, y int, inside func()) {
	depth := t.Depth
	t.Line("EACH(u, %d) {", warp*warp/t.threads)
	t.Line("const int x = threadIdx.x %% %d, y = threadIdx.x / %[1]d + u * %d;", warp, t.threads/warp)
	t.Line("const Offset i%d = first%[1]d + x, i%d = first%[2]d + y;", x, y)
	t.Line("if (i%d < %d && i%d < %d) {", x, t.Axes[x].Size, y, t.Axes[y].Size)
	inside()
	t.CloseTo(depth)
}
