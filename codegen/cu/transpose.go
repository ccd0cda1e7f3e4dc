package cu

import (
	"fmt"
	"slices"

	"tc/codegen/internal/clike"
	"tc/internal/ir/kernel"
)

// A transposition prints an elementwise loop in square tiles, a warp wide. The views that are dense
// across the lane axis go through shared memory, so that all of them are read and written in order.
type transposition struct {
	body
	across int
	turned []int // instructions
}

func (w *writer) transposition(lane int) (transposition, bool) {
	const (
		mostTiles = 8  // of 4 KiB
		leastSide = 12 // of a matrix that is worth a tile's idle threads; a narrower one stays in the cache
	)
	if lane < 0 {
		return transposition{}, false
	}
	t := transposition{body: w.body(lane, 1)}
	if t.across = w.denseAxis(lane); t.across < 0 || min(t.Axes[lane].Size, t.Axes[t.across].Size) < leastSide {
		return t, false
	}
	for i, instr := range t.Body {
		if (instr.Op == kernel.Load || instr.Op == kernel.Store) && isUnit(instr.Strides[t.across]) && jumps(instr.Strides[lane]) {
			t.turned = append(t.turned, i)
		}
	}
	return t, len(t.turned) > 0 && len(t.turned) <= mostTiles
}

func (t transposition) print() {
	axes := slices.DeleteFunc(firstAxes(len(t.Axes)), func(axis int) bool { return axis == t.lane || axis == t.across })
	tiles := append(t.counts(axes, 1), clike.CeilDiv(t.Axes[t.across].Size, warp), clike.CeilDiv(t.Axes[t.lane].Size, warp))
	t.begin(usualThreads, t.Points())
	t.includeFunctions()
	t.entry("", tiles.Elements(), 0, func() {
		t.keys()
		tile := digits("blockIdx.x", tiles)
		for i, axis := range axes {
			t.Line("const Offset i%d = %s;", axis, tile[i])
		}
		for i, axis := range []int{t.across, t.lane} {
			t.Line("const Offset first%d = Offset(%s) * %d;", axis, tile[len(axes)+i], warp)
		}
		for _, i := range t.turned {
			t.Line("__shared__ %s;", t.declaration(i, fmt.Sprintf("tile%d[%d][%d]", i, warp, warp+1)))
		}
		if t.turn(kernel.Load, func(i int) { t.Line("tile%d[y][x] = %s;", i, t.value(i)) }) {
			t.Line("__syncthreads();")
		}
		t.eachPoint(t.lane, t.across, func() {
			for _, i := range t.Sections()[0].Row {
				switch instr := t.Body[i]; {
				case !slices.Contains(t.turned, i):
					t.instr(i)
				case instr.Op == kernel.Load:
					t.Line("const auto v%[1]d = tile%[1]d[x][y];", i)
				default:
					t.Line("tile%d[x][y] = v%d;", i, instr.Args[0])
				}
			}
		})
		if len(t.only(kernel.Store, t.turned)) > 0 {
			t.Line("__syncthreads();")
		}
		t.turn(kernel.Store, func(i int) { t.Line("%swrite(%s, tile%d[y][x]);", t.once(i), t.address(i, false), i) })
	})
}

// turn moves the tiles of the loads, or of the stores, and reports whether there are any.
func (t transposition) turn(op kernel.Opcode, move func(i int)) bool {
	instrs := t.only(op, t.turned)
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
