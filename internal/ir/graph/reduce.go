package graph

import (
	"fmt"
	"math"
	"slices"

	"tc/internal/ir/tensor"
)

// Axes is a set of axes.
type Axes uint32

// AxesOf makes a set.
func AxesOf(axes ...int) Axes {
	var set Axes
	for _, axis := range axes {
		set |= 1 << axis
	}
	return set
}

// Has reports whether the set holds an axis.
func (a Axes) Has(axis int) bool { return a>>axis&1 != 0 }

func (a Axes) String() string {
	var axes []int
	for axis := range MaxRank {
		if a.Has(axis) {
			axes = append(axes, axis)
		}
	}
	return fmt.Sprint(axes)
}

// Reduce folds some axes with Add, Max or Min, and leaves them with size 1.
type Reduce struct {
	Fn   Fn
	Axes Axes
}

// Name implements Op.
func (r Reduce) Name() string { return map[Fn]string{Add: "sum", Max: "amax", Min: "amin"}[r.Fn] }

// Identity is what a reduction with f starts from.
func (f Fn) Identity(d tensor.DType) float64 {
	low, high := math.Inf(-1), math.Inf(1)
	if d == tensor.I32 {
		low, high = math.MinInt32, math.MaxInt32
	}
	return choose(f == Max, low, choose(f == Min, high, 0))
}

// Reduce folds axes of an f32 or i32 tensor with Add, Max or Min. Ties share a gradient evenly.
func (b *Builder) Reduce(f Fn, x *Node, axes Axes) *Node {
	require(numbers&(1<<x.DType) != 0 && axes>>x.Rank() == 0, "this reduction", x)
	t := tensor.Type{DType: x.DType, Shape: slices.Clone(x.Shape)}
	for axis, size := range x.Shape {
		if size == 1 {
			axes &^= AxesOf(axis)
		} else if axes.Has(axis) {
			t.Shape[axis] = 1
		}
	}
	switch {
	case axes == 0:
		return x
	case x.Shape.Elements() == 0:
		return b.Full(t, f.Identity(t.DType))
	}
	return b.add(Reduce{f, axes}, t, x)
}

// Mean averages axes of an f32 tensor, and leaves them with size 1.
func (b *Builder) Mean(x *Node, axes Axes) *Node {
	sum := b.Reduce(Add, x, axes)
	return b.Apply(Div, sum, b.f32(float64(x.Shape.Elements()/max(sum.Shape.Elements(), 1))))
}

// ArgMax is the first position of the largest value, or of a NaN, along an axis, which it leaves with size 1.
func (b *Builder) ArgMax(x *Node, axis int) *Node {
	best := b.Apply(Or, b.Apply(Equal, x, b.Reduce(Max, x, AxesOf(axis))), b.Apply(NotEqual, x, x))
	none := b.Scalar(tensor.I32, float64(x.Shape[axis]-1))
	return b.Reduce(Min, b.Apply(Where, best, b.Positions(x.Shape, axis), none), AxesOf(axis))
}

// Compute implements Computer.
func (r Reduce) Compute(in, out []tensor.Tensor) {
	d := out[0].DType
	totals := slices.Repeat([]float64{r.Fn.Identity(d)}, out[0].Shape.Elements())
	fold := fns[r.Fn].value
	walk(in[0].Shape, 0, broadcastStrides(out[0].Shape), func(i, at int) {
		totals[at] = fold(totals[at], in[0].At(i), 0)
	})
	for i, total := range totals {
		out[0].Set(i, d.Round(total))
	}
}

func (r Reduce) gradient(b *Builder, n, g *Node, _ int) *Node {
	if r.Fn == Add {
		return b.Expand(g, n.In[0].Shape)
	}
	ties := b.Apply(Equal, n.In[0], n)
	return b.zeroUnless(ties, b.Apply(Div, g, b.Reduce(Add, b.Cast(ties, tensor.F32), r.Axes)))
}

func (r Reduce) wellTyped(n *Node) bool {
	if len(n.In) != 1 {
		return false
	}
	want := tensor.Type{DType: n.In[0].DType, Shape: slices.Clone(n.In[0].Shape)}
	for axis := range want.Shape {
		if r.Axes.Has(axis) {
			want.Shape[axis] = 1
		}
	}
	return n.Equal(want)
}

func (Reduce) passesGradient(int) bool { return true }
