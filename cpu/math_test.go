package cpu_test

import (
	"math"
	"testing"

	"tc/cpu"
	"tc/internal/devicetest"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/tensor"
)

const leastNormal = 0x1p-126

func vector(d tensor.DType, values []float64) tensor.Tensor {
	t := tensor.New(tensor.Type{DType: d, Shape: tensor.Shape{len(values)}})
	for i, v := range values {
		t.Set(i, v)
	}
	return t
}

// pairs lists every pair of the values, as two columns.
func pairs(values ...float64) (xs, ys []float64) {
	for _, x := range values {
		for _, y := range values {
			xs, ys = append(xs, x), append(ys, y)
		}
	}
	return xs, ys
}

func signed(values ...float64) (both []float64) {
	for _, v := range values {
		both = append(both, v, -v)
	}
	return both
}

// ulps is the distance in units of the last place of an f32. Denormals count as 0.
func ulps(got, want float64) float64 {
	switch {
	case got == want || math.IsNaN(got) && math.IsNaN(want) || got == 0 && math.Abs(want) <= leastNormal:
		return 0
	case math.IsNaN(got-want) || math.IsInf(got-want, 0) || want == 0:
		return math.Inf(1)
	}
	return math.Abs(got-want) / math.Ldexp(1, math.Ilogb(want)-23)
}

func TestFunctionsAreAccurate(t *testing.T) {
	c := devicetest.NewCase(1)
	edges := signed(0, leastNormal, 1e-20, 0.5, 1, 2, 3, 2.5, 88.7, 89, 104, math.Pi,
		1<<23+1, 1<<31, 1<<32+1<<9, 1e15, math.MaxFloat32, math.Inf(1))
	xs, ys := pairs(append(edges, math.NaN())...)
	for range 40_000 {
		xs = append(xs, c.Rand.NormFloat64()*math.Exp2(c.Rand.Float64()*44-24), c.Rand.NormFloat64()*2)
		ys = append(ys, c.Rand.NormFloat64()*3, math.Round(c.Rand.NormFloat64()*20))
	}
	is, js := pairs(append(signed(0, 1, 2, 7, 255, 65_537, math.MaxInt32), math.MinInt32)...)

	type check struct {
		fn    graph.Fn
		x, y  tensor.Tensor
		limit float64
	}
	var checks []check
	add := func(x, y tensor.Tensor, arity int, limit float64, fns ...graph.Fn) {
		operands := []*graph.Node{c.Given(x), c.Given(y)}[:arity]
		for _, fn := range fns {
			c.Output(c.Apply(fn, operands...))
			checks = append(checks, check{fn, x, y, limit})
		}
	}
	x, y, i, j := vector(tensor.F32, xs), vector(tensor.F32, ys), vector(tensor.I32, is), vector(tensor.I32, js)
	add(x, y, 1, 0, graph.Neg, graph.Abs, graph.Sqrt, graph.Floor, graph.Relu)
	add(x, y, 1, 3, graph.Exp, graph.Expm1, graph.Log, graph.Log1p, graph.Sin, graph.Cos, graph.Tanh, graph.Sigmoid,
		graph.Erf, graph.Atan)
	add(x, y, 2, 0, graph.Max, graph.Min, graph.Less, graph.LessEqual, graph.Equal, graph.NotEqual)
	add(x, y, 2, 3, graph.Pow)
	add(i, j, 1, 0, graph.Neg, graph.Abs)
	add(i, j, 2, 0, graph.Add, graph.Mul, graph.FloorDiv, graph.Mod, graph.Max, graph.Less)
	for _, d := range []tensor.DType{tensor.I32, tensor.U8, tensor.Bool} {
		// Beyond 64 bits, the reference's conversion depends on the host.
		values := signed(0, 0.9, 1.5, 255, 300.7, 1<<31, 1<<31+1<<8, 1<<32+1<<9, 3<<31, 1e12, 1e17)
		small := vector(tensor.F32, append(values, 7))
		c.Output(c.Cast(c.Given(small), d))
		checks = append(checks, check{graph.Cast, small, small, 0})
	}

	p, launches := planned(t, c, kernel.F32)
	results, _ := c.Run(t, p, must(cpu.Open(launches, cpu.Options{}))(t))
	for n, check := range checks {
		for at := range check.x.Shape.Elements() {
			x, y, got := check.x.At(at), check.y.At(at), results[n].At(at)
			want := check.fn.Value(results[n].DType, x, y, 0)
			if ulps(got, want) > check.limit {
				t.Errorf("%s of %v (and %v) is %v, want %v", check.fn.Name(), x, y, got, want)
				break
			}
		}
	}
}
