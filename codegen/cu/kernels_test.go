package cu_test

import (
	"fmt"
	"math"
	"os"
	"strings"
	"testing"

	"tc/codegen/cu"
	"tc/cuda"
	"tc/internal/devicetest"
	"tc/internal/driver/build"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/launch"
	"tc/internal/ir/tensor"
	"tc/internal/runtime/device"
	"tc/tests/standin/standintest"
)

var (
	long = os.Getenv("TC_LONG_TESTS") != ""
	// With TC_TEST_NVRTC=1, the real NVRTC compiles these tests' kernels, and none of them runs.
	onlyCompile = os.Getenv("TC_TEST_NVRTC") != ""
)

func TestMain(m *testing.M) {
	if onlyCompile {
		os.Exit(m.Run())
	}
	standintest.Main(m)
}

func open(p *launch.Program) (device.Device, error) {
	if !onlyCompile {
		return cuda.Open(p, cuda.Options{})
	}
	for _, arch := range []cu.Arch{75, 90} {
		if _, err := cuda.Build(p, arch); err != nil {
			return nil, err
		}
	}
	return devicetest.Simulate(p)
}

// arch is what the tests plan for: the GPU's own architecture.
func arch(t *testing.T) cu.Arch {
	if onlyCompile {
		return cu.DefaultArch
	}
	gpu, err := cuda.Find(0)
	if err != nil {
		t.Fatal(err)
	}
	return gpu.Arch
}

// compare checks a case against the interpreter, and returns the source of its entries.
func compare(t *testing.T, c *devicetest.Case, precision kernel.Precision) (entries string) {
	t.Helper()
	tolerance := map[kernel.Precision]float64{kernel.F32: 2e-5, kernel.TF32: 3e-3, kernel.BF16: 3e-2}[precision]
	plan := c.Compare(t, devicetest.Backend{
		Options: build.Options{Target: *cu.Target(arch(t)), Precision: precision}, Tolerance: tolerance,
		Open: open,
	})
	for _, k := range plan.Launch.Kernels {
		code, err := cu.Generate(k, precision, arch(t))
		if err != nil {
			t.Fatal(err)
		}
		_, after, _ := strings.Cut(code.Source, "__global__")
		entries += after
	}
	return entries
}

// A form is a test case that is meant to reach one particular way of printing a kernel.
type form struct {
	name    string
	reaches string           // text that some entry must contain
	quick   kernel.Precision // the precision in which it runs without TC_LONG_TESTS, if any
	build   func(c *devicetest.Case)
}

var (
	exact      = []kernel.Precision{kernel.F32}
	precisions = []kernel.Precision{kernel.F32, kernel.TF32, kernel.BF16}
)

func check(t *testing.T, precisions []kernel.Precision, forms []form) {
	for _, f := range forms {
		for _, precision := range precisions {
			if !long && precision != f.quick {
				continue
			}
			t.Run(f.name+"/"+string(precision), func(t *testing.T) {
				c := devicetest.NewCase(1)
				f.build(c)
				if entries := compare(t, c, precision); !strings.Contains(entries, f.reaches) {
					t.Errorf("no entry has %q:\n%s", f.reaches, entries)
				}
			})
		}
	}
}

// given is an input that repeats some values.
func given(c *devicetest.Case, d tensor.DType, shape tensor.Shape, values ...float64) *graph.Node {
	x := tensor.New(tensor.Type{DType: d, Shape: shape})
	for i := range shape.Elements() {
		x.Set(i, values[i%len(values)])
	}
	return c.Given(x)
}

var special = []float64{0, math.Copysign(0, -1), 1, -1, 2.5, -3.75, math.Inf(1), math.Inf(-1), math.NaN()}

func TestPrimitives(t *testing.T) {
	all := func(d tensor.DType, values []float64, unary, binary []graph.Fn) func(*devicetest.Case) {
		return func(c *devicetest.Case) {
			n := len(values)
			x := c.Expand(given(c, d, tensor.Shape{n, 1}, values...), tensor.Shape{n, n})
			y := given(c, d, tensor.Shape{1, n}, values...)
			for _, f := range unary {
				c.Output(c.Apply(f, x))
			}
			for _, f := range append(binary, graph.Less, graph.LessEqual, graph.Equal, graph.NotEqual) {
				c.Output(c.Apply(f, x, y))
			}
			for _, to := range []tensor.DType{tensor.Bool, tensor.U8, tensor.I32, tensor.F32} {
				c.Output(c.Cast(x, to))
			}
			c.Output(c.Apply(graph.Where, c.Apply(graph.Less, x, y), x, y))
		}
	}
	logic := []graph.Fn{graph.And, graph.Or, graph.Xor}
	floatUnary := []graph.Fn{
		graph.Neg, graph.Abs, graph.Exp, graph.Log, graph.Log1p, graph.Sqrt, graph.Sin, graph.Cos,
		graph.Tanh, graph.Sigmoid, graph.Erf, graph.Atan, graph.Floor, graph.Relu,
	}
	check(t, exact, []form{
		{"f32", "fn_pow", kernel.F32, all(tensor.F32, special, floatUnary,
			[]graph.Fn{graph.Add, graph.Sub, graph.Mul, graph.Div, graph.Pow, graph.Max, graph.Min})},
		{"i32", "fn_mod", kernel.F32, all(tensor.I32, []float64{0, 1, -1, 7, -7, 300, math.MaxInt32, math.MinInt32},
			[]graph.Fn{graph.Neg, graph.Abs},
			append(logic, graph.Add, graph.Sub, graph.Mul, graph.FloorDiv, graph.Mod, graph.Max, graph.Min))},
		{"u8", "fn_xor", "", all(tensor.U8, []float64{0, 1, 128, 255}, nil, logic)},
		{"bool", "fn_xor", "", all(tensor.Bool, []float64{0, 1}, nil, logic)},
		{"random bits", "uniform", kernel.F32, func(c *devicetest.Case) {
			draws := c.Apply(graph.Mul, c.Random(1<<40+5, tensor.Shape{5, 12}), c.Scalar(tensor.F32, 1<<24))
			c.Output(c.Apply(graph.Add, c.Cast(draws, tensor.I32), c.Ints(tensor.I32, 9, 5, 12)))
		}},
	})
}

// activation is a value that is stored as bf16 under that precision.
func activation(c *devicetest.Case, shape ...int) *graph.Node {
	last := len(shape) - 1
	x := c.Floats(tensor.Shape(shape[:last]).Elements(), 2)
	w := c.Apply(graph.Mul, c.Floats(2, shape[last]), c.Scalar(tensor.F32, 0.5))
	return c.Reshape(c.MatMul(x, w), shape)
}

func TestLoops(t *testing.T) {
	normalize := func(axes graph.Axes, shape ...int) func(*devicetest.Case) {
		return func(c *devicetest.Case) {
			x := c.Apply(graph.Add, activation(c, shape...), c.Floats(shape...))
			y, _, _ := c.Standardize(x, axes, 0.1, true)
			c.OutputWithGradients(y, x)
			c.Output(c.Reduce(graph.Max, x, axes), c.Reduce(graph.Min, c.Ints(tensor.I32, 1000, shape...), axes))
		}
	}
	softmax := func(rows, length int) func(*devicetest.Case) {
		return func(c *devicetest.Case) { c.Output(c.LogSoftmax(activation(c, rows, length), 1)) }
	}
	check(t, []kernel.Precision{kernel.F32, kernel.BF16}, []form{
		{"several runs for a thread", "held", "", func(c *devicetest.Case) {
			c.Output(c.Apply(graph.Add, c.Floats(521, 513), c.Floats(513)))
		}},
		{"unaligned slices", "Offset(e)", "", func(c *devicetest.Case) {
			x := activation(c, 6, 32)
			unaligned, aligned := c.Slice(x, 1, 1, 16, 1), c.Slice(x, 1, 16, 16, 1)
			c.Output(c.Apply(graph.Add, unaligned, c.Apply(graph.Mul, aligned, c.Floats(6, 16))))
		}},
		{"rows within a warp", "fold<4, 1>", "", softmax(37, 3)},
		{"rows in registers", "load(held", kernel.BF16, softmax(7, 200)},
		{"long rows", "first +=", kernel.F32, softmax(2, 9001)},
		{"rows of a norm", "fold<", "", normalize(graph.AxesOf(1), 5, 1000)},
		{"columns", "fold<", "", normalize(graph.AxesOf(0), 300, 24)},
		{"a middle axis", "fold<", "", normalize(graph.AxesOf(1), 3, 70, 5)},
		{"outer and inner axes", "fold<", "", normalize(graph.AxesOf(0, 2), 9, 5, 12)},
		{"a sum in parts", "fold<", "", normalize(graph.AxesOf(0, 1), 4100, 12)},
		{"many sums of one row", "fold<512, 1>", "", func(c *devicetest.Case) {
			x, total := c.Floats(1, 4096), c.Scalar(tensor.F32, 0)
			for range 28 {
				x = c.Apply(graph.Sin, x)
				total = c.Apply(graph.Add, total, c.Reduce(graph.Add, x, graph.AxesOf(1)))
			}
			c.Output(total)
		}},
		{"running means in place", "", kernel.F32, func(c *devicetest.Case) {
			columns, rows := c.Var(1, 36), c.Var(3, 1)
			c.Assign(columns, c.Apply(graph.Add, c.Read(columns), c.Mean(c.Floats(90, 36), graph.AxesOf(0))))
			c.Assign(rows, c.Apply(graph.Add, c.Read(rows), c.Mean(c.Floats(3, 500), graph.AxesOf(1))))
		}},
		{"transposes", "tile", kernel.F32, func(c *devicetest.Case) {
			y := c.Apply(graph.Add, c.Floats(2, 45, 33), c.Transpose(activation(c, 2, 33, 45), 1, 2))
			c.Output(y, c.Transpose(y, 1, 2))
		}},
		{"gathers", "clamp_index", "", func(c *devicetest.Case) {
			table := activation(c, 9, 24)
			c.Output(
				c.Gather(table, given(c, tensor.I32, tensor.Shape{5, 1}, 3, -1, 8, 9, 0), 0),
				c.Gather(table, c.Ints(tensor.I32, 24, 9, 8), 1),
			)
		}},
	})
}

func TestProducts(t *testing.T) {
	// cuBLAS needs one stride for the whole batch. An operand that is broadcast along only its first axis has none.
	broadcast := func(batch, m, k, n int, transposeA, transposeB bool) func(*devicetest.Case) {
		return func(c *devicetest.Case) {
			matrices := func(batch, rows, columns int, transposed bool) *graph.Node {
				if transposed {
					return c.Transpose(c.Floats(batch, 2, columns, rows), 2, 3)
				}
				return c.Floats(batch, 2, rows, columns)
			}
			a, b := matrices(batch, m, k, transposeA), matrices(1, k, n, transposeB)
			c.Output(c.Apply(graph.Add, c.MatMul(a, b), c.Floats(n)))
		}
	}
	check(t, precisions, []form{
		{"odd", "product<MatMul>", kernel.TF32, broadcast(3, 37, 19, 21, true, false)},
		{"whole", "product<MatMul>", "", broadcast(2, 40, 136, 72, false, true)},
		{"whole, turned", "product<MatMul>", "", broadcast(2, 72, 264, 40, true, false)},
		{"large tiles", "product<MatMul>", "", broadcast(64, 72, 8, 72, false, false)},
	})
}

func TestStoredVariables(t *testing.T) {
	check(t, precisions, []form{
		{"read bf16", "", "", devicetest.ReadStored(tensor.BF16)},
		{"read int8", "load(v0, p0, ", "", devicetest.ReadStored(tensor.Int8)},
		{"read nf4", "load(v0, p0, ", kernel.BF16, devicetest.ReadStored(tensor.NF4)},
	})
	check(t, exact, []form{
		{"write bf16", "fn_round_dithered", kernel.F32, devicetest.WriteStored(tensor.BF16)},
		{"write int8", "", "", devicetest.WriteStored(tensor.Int8)},
		{"write nf4", "fn_nf4_code", "", devicetest.WriteStored(tensor.NF4)},
	})
}

func TestPaddedProducts(t *testing.T) {
	build := func(c *devicetest.Case) {
		x, w, bias := c.Floats(45, 20), c.Floats(1003, 20), c.Floats(1003)
		scaled := c.Apply(graph.Mul, x, c.Scalar(tensor.F32, 0.2))
		logits := c.Apply(graph.Add, c.MatMul(scaled, c.Transpose(w, 0, 1)), bias)
		c.OutputWithGradients(c.CrossEntropy(logits, c.Ints(tensor.I32, 1003, 45), 0), x, w, bias)
	}
	check(t, []kernel.Precision{kernel.TF32, kernel.BF16}, []form{{"an odd vocabulary", "clamp_index", "", build}})
}

func TestConvolutions(t *testing.T) {
	conv := func(image, filter tensor.Shape, stride, padding, dilation [2]int) func(*devicetest.Case) {
		return func(c *devicetest.Case) {
			x, w := c.Floats(image...), c.Floats(filter...)
			window := graph.Window{Stride: stride, Padding: padding, Dilation: dilation, Groups: image[3] / filter[1]}
			c.OutputWithGradients(c.Apply(graph.Add, c.Conv(window, x, w), c.Floats(filter[0])), x, w)
		}
	}
	none, one, two := [2]int{}, [2]int{1, 1}, [2]int{2, 2}
	const all = "product<MakeFilter>"
	check(t, precisions, []form{
		{"strided", all, kernel.BF16, conv(tensor.Shape{2, 9, 8, 8}, tensor.Shape{24, 8, 3, 3}, two, one, one)},
		{"in parts", all, "", conv(tensor.Shape{3, 14, 15, 16}, tensor.Shape{72, 16, 3, 3}, one, one, one)},
		{"a first layer", all, "", conv(tensor.Shape{2, 17, 15, 3}, tensor.Shape{10, 3, 7, 7}, two, [2]int{3, 3}, one)},
		{"pointwise", all, "", conv(tensor.Shape{2, 5, 6, 40}, tensor.Shape{16, 40, 1, 1}, two, none, one)},
		{"dilated groups", all, "",
			conv(tensor.Shape{2, 11, 13, 10}, tensor.Shape{14, 5, 3, 4}, [2]int{2, 3}, [2]int{1, 4}, two)},
		{"whole groups", all, "",
			conv(tensor.Shape{1, 7, 9, 24}, tensor.Shape{48, 8, 2, 5}, [2]int{3, 4}, [2]int{0, 2}, [2]int{1, 2})},
		{"depthwise", all, "", conv(tensor.Shape{2, 13, 12, 6}, tensor.Shape{12, 1, 3, 3}, two, one, one)},
		{"thin groups", all, "", conv(tensor.Shape{2, 7, 6, 6}, tensor.Shape{4, 3, 3, 2}, one, one, one)},
	})
}

// attention builds attention and its gradients, for a batch of 2. mask may be nil.
func attention(
	op graph.Attention, heads, keyHeads, queries, keys, depth, width int, mask func(*devicetest.Case) *graph.Node,
) func(*devicetest.Case) {
	return func(c *devicetest.Case) {
		op.Scale, op.Call = float32(1/math.Sqrt(float64(depth))), 7
		q := c.Floats(2, queries, heads, depth)
		k, v := c.Floats(2, keyHeads, keys, depth), c.Floats(2, keyHeads, keys, width)
		var m *graph.Node
		if mask != nil {
			m = mask(c)
		}
		c.OutputWithGradients(c.Attention(op, c.Transpose(q, 1, 2), k, v, m), q, k, v)
	}
}

// emptyRows is a mask that hides every key from some queries.
func emptyRows(c *devicetest.Case) *graph.Node {
	return c.Apply(graph.And, c.Ints(tensor.Bool, 2, 2, 1, 1, 70), c.Ints(tensor.Bool, 2, 21, 1))
}

func additiveMask(c *devicetest.Case) *graph.Node { return c.Floats(3, 37, 37) }

var (
	plain, causal = graph.Attention{}, graph.Attention{Causal: true}
	causalDropout = graph.Attention{Causal: true, Dropout: 0.3}
)

func TestAttention(t *testing.T) {
	const all = "by_keys"
	check(t, precisions, []form{
		{"causal, grouped", all, kernel.BF16, attention(causal, 2, 1, 70, 70, 16, 8, nil)},
		{"whole tiles", all, "", attention(causal, 1, 1, 192, 192, 64, 64, nil)},
		{"rows with no keys", all, "", attention(plain, 4, 2, 21, 70, 5, 19, emptyRows)},
		{"mask and dropout", all, "", attention(causalDropout, 3, 3, 37, 37, 12, 12, additiveMask)},
		{"one key", all, "", attention(plain, 2, 2, 67, 1, 1, 1, nil)},
		{"128 wide", all, "", attention(causal, 1, 1, 70, 70, 128, 128, nil)},
		{"slices", all, "", attention(plain, 1, 1, 18, 35, 136, 200, nil)},
		{"too wide for shared memory", all, "", attention(causal, 1, 1, 18, 18, 660, 660, nil)},
		{"tall warps", "attend", "", func(c *devicetest.Case) {
			q, k, v := c.Floats(1, 8, 4100, 8), c.Floats(1, 1, 20, 8), c.Floats(1, 1, 20, 8)
			c.Output(c.Attention(graph.Attention{Scale: 0.5}, q, k, v, nil))
		}},
	})
}

func TestAttentionByWholeHeads(t *testing.T) {
	cu.UseWholeHeads(t)
	const all = "by_heads"
	check(t, precisions, []form{
		{"several blocks of keys, grouped", all, kernel.BF16, attention(causal, 2, 1, 150, 150, 16, 8, nil)},
		{"whole tiles", all, "", attention(causal, 1, 1, 384, 384, 64, 64, nil)},
		{"more keys than queries", all, "", attention(plain, 2, 2, 45, 300, 24, 40, nil)},
		{"rows with no keys", all, "", attention(plain, 4, 2, 21, 70, 5, 19, emptyRows)},
		{"mask and dropout", all, "", attention(causalDropout, 3, 3, 37, 37, 12, 12, additiveMask)},
		{"one key", all, "", attention(plain, 2, 2, 67, 1, 1, 1, nil)},
		{"80 wide", all, "", attention(causal, 1, 1, 140, 140, 80, 80, nil)},
		{"128 wide", all, "", attention(causal, 1, 1, 140, 140, 128, 128, nil)},
	})
}

func TestBatches(t *testing.T) {
	many := func(count int, each func(c *devicetest.Case)) func(*devicetest.Case) {
		return func(c *devicetest.Case) {
			for range count {
				each(c)
			}
		}
	}
	const all = "switch (blockIdx.y)"
	check(t, exact, []form{
		{"more counters than one launch takes", all, kernel.F32, many(300, func(c *devicetest.Case) {
			count := c.Var()
			c.Assign(count, c.Apply(graph.Add, c.Read(count), c.Scalar(tensor.F32, 1)))
		})},
		{"reductions", all, "", many(5, func(c *devicetest.Case) { c.Output(c.Softmax(c.Floats(70, 300), 1)) })},
		{"transposes", all, "", many(3, func(c *devicetest.Case) { c.Output(c.Transpose(c.Floats(45, 33), 0, 1)) })},
		{"parts of one buffer", all, "", func(c *devicetest.Case) {
			c.Output(c.MatMul(c.Concat(1, c.Floats(6, 8), c.Floats(6, 8), c.Floats(6, 8)), c.Floats(24, 4)))
		}},
	})
}

func TestOrdered(t *testing.T) {
	scatter := func(table, index tensor.Shape, axis int) func(*devicetest.Case) {
		return func(c *devicetest.Case) {
			x := c.Floats(table...)
			c.OutputWithGradients(c.Gather(x, c.Ints(tensor.I32, table[axis], index...), axis), x)
		}
	}
	fold := func(length int) func(*devicetest.Case) {
		return func(c *devicetest.Case) {
			index, base, values := c.Ints(tensor.I32, 7, length, 1), c.Floats(7, 3), c.Floats(length, 3)
			c.OutputWithGradients(c.Scatter(graph.Max, base, index, values, 0), base, values)
			c.Output(c.Scatter(graph.Mul, c.Ints(tensor.I32, 5, 7, 3), index, c.Ints(tensor.I32, 9, length, 3), 0))
		}
	}
	scan := func(rows, length int) func(*devicetest.Case) {
		return func(c *devicetest.Case) {
			factors, terms := c.Floats(rows, length), c.Floats(rows, length)
			c.OutputWithGradients(c.Scan(c.Apply(graph.Tanh, factors), terms), factors, terms)
			c.Output(c.Scan(c.Ints(tensor.I32, 5, rows, length), c.Ints(tensor.I32, 100, rows, length)))
		}
	}
	topK := func(rows, size, k int) func(*devicetest.Case) {
		return func(c *devicetest.Case) {
			c.Output(c.TopK(given(c, tensor.F32, tensor.Shape{rows, size}, special...), k))
			c.Output(c.TopK(c.Floats(rows, size), k))
			c.Output(c.BottomK(given(c, tensor.F32, tensor.Shape{rows, size}, special...), k))
			c.Output(c.TopK(c.Apply(graph.Sub, c.Ints(tensor.I32, 50, rows, size), c.Scalar(tensor.I32, 45)), k))
		}
	}
	check(t, exact, []form{
		{"an embedding", "scatter_buckets", kernel.F32, scatter(tensor.Shape{50, 5}, tensor.Shape{2100, 1}, 0)},
		{"a wide embedding", "scatter_buckets", "", scatter(tensor.Shape{700, 300}, tensor.Shape{90, 1}, 0)},
		{"several lists", "scatter_buckets", "", scatter(tensor.Shape{3, 4, 2, 5}, tensor.Shape{3, 40, 1, 5}, 1)},
		{"short lists", "scatter_columns", "", scatter(tensor.Shape{70, 3, 4}, tensor.Shape{70, 5, 1}, 1)},
		{"a long fold", "scatter_buckets", "", fold(40)},
		{"a short fold", "scatter_columns", "", fold(9)},
		{"short scans", "scan_by_threads", "", scan(300, 7)},
		{"long scans", "scan_by_blocks", "", scan(2, 1100)},
		{"a product through zero", "scan_by_blocks", kernel.F32, func(c *devicetest.Case) {
			c.Output(c.Scan(given(c, tensor.F32, tensor.Shape{70}, 1e20), given(c, tensor.F32, tensor.Shape{70}, 0)))
		}},
		{"a few of many", "topk_by_rounds", "", topK(3, 700, 9)},
		{"a sort", "topk_by_ranks", "", topK(5, 61, 61)},
		{"most of a longer row", "topk_by_merging<256, 700>", "", topK(3, 700, 500)},
		{"a long sort", "topk_by_merging<2048, 2500>", kernel.F32, topK(2, 2500, 2500)},
		{"a very long sort", "topk_by_merging<16384, 20011>", "", topK(1, 20011, 20011)},
	})
}

// Tensors that need 64-bit positions are too large for a test, so small ones are given them.
func TestWidePositions(t *testing.T) {
	cu.UseWidePositions(t)
	check(t, exact, []form{{"every form", "product<MakeImage>", "", func(c *devicetest.Case) {
		x, w := c.Floats(2, 5, 6, 4), c.Floats(4, 4, 3, 3)
		window := graph.Window{Stride: [2]int{2, 1}, Padding: [2]int{1, 1}, Dilation: [2]int{1, 1}, Groups: 1}
		y := c.Conv(window, x, w)
		y = c.Attention(graph.Attention{Scale: 0.1, Causal: true, Dropout: 0.1}, y, y, y, nil)
		y = c.Gather(c.Slice(y, 2, 5, 6, -1), c.Ints(tensor.I32, 6, 1, 1, 20, 1), 2)
		y = c.MatMul(c.Softmax(y, 3), c.Floats(1, 3, 4, 40))
		c.OutputWithGradients(c.Transpose(c.Scan(c.Scalar(tensor.F32, 0.5), y), 2, 3), x, w)
		c.Output(c.TopK(x, 2), c.TopK(c.Floats(2, 700), 2))
	}}})
}

func TestRandomPrograms(t *testing.T) {
	if !long {
		t.Skip("needs TC_LONG_TESTS=1")
	}
	for seed := range uint64(20) {
		precision := []kernel.Precision{kernel.F32, kernel.F32, kernel.TF32, kernel.BF16}[seed%4]
		t.Run(fmt.Sprintf("%d/%s", seed, precision), func(t *testing.T) {
			compare(t, devicetest.RandomCase(seed, 12, precision != kernel.F32), precision)
		})
	}
}
