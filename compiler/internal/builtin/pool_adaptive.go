package builtin

import "tc/internal/ir/tensor"

// adaptivePool returns a pooling of the last axes to `output_size`. Its windows are as equal as they can be, and may
// overlap. The last axis comes first, so that a maximum chooses the first of equal values in row-major order.
func adaptivePool(axes int, maximum bool) func(*call) Value {
	return func(c *call) Value {
		x, sizes := c.withLayout("x", c.floats("x"), imageLayouts[axes]...), c.list("output_size")
		if len(sizes) != 1 && len(sizes) != axes {
			panic(c.wrong("output_size", "an int or a list of "+plural(axes, "int"), c.arg("output_size")))
		}
		for i := axes - 1; i >= 0; i-- {
			axis, size := x.Rank()-axes+i, sizes[i%len(sizes)]
			if size == nil {
				continue
			}
			r := resizing{from: x.Shape[axis], to: c.checkMin("output_size", c.toInt("output_size", size), 1)}
			switch {
			case r.from == 0:
				panic(mistake("%s has nothing to pool in %v", c.name, x.Type))
			case r.from == r.to:
			case !maximum:
				x = c.resize(x, axis, r, "area")
			case r.from%r.to == 0:
				x = c.firstLargest(c.unflatten(x, axis, r.to, r.from/r.to), axis+1)
			default:
				taps := r.from/r.to + 2 // those past a window's end repeat its first position
				sources := c.constants(tensor.I32, tensor.Shape{r.to, taps}, func(i int) float64 {
					source, _ := r.area(i/taps, i%taps)
					return float64(source)
				})
				x = c.firstLargest(c.take(x, axis, sources), axis+1)
			}
		}
		return x
	}
}
