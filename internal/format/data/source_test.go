package data

import (
	"math"
	"slices"
	"testing"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/internal/program"
)

func hundredRows(t *testing.T) program.Source {
	spec := arraysAt(write(t, "x.npy", npy("<i4", "False", "100,", pack(le, counting[int32](100)))))
	spec.Shuffle = true
	return spec
}

func TestPartsAndBatches(t *testing.T) {
	spec, x, all := hundredRows(t), field("x", tensor.I32, 8), counting[float64](100)
	spec.Holdout = 0.07
	for part, want := range map[program.Part][]float64{program.Whole: all, program.TrainPart: all[:93],
		program.HoldoutPart: all[93:]} {
		spec.Part = part
		got, err := readPass(spec, Options{}, x)
		equal(t, "evaluation", got, [][]float64{want}, err)
	}
	spec.Part, spec.Shuffle = program.TrainPart, false
	got, err := readBatches(open(t, spec, Options{Training: true}, x), []graph.Field{x}, 10, 12)
	equal(t, "the end of a pass", got, [][]float64{slices.Concat(all[80:88], all[:8])}, err)

	spec.Part = program.HoldoutPart
	_, err = readPass(spec, Options{Training: true}, x)
	refused(t, err, "has 7 rows, fewer than one batch of 8")
}

func TestABatchDependsOnSeedAndNumberAlone(t *testing.T) {
	spec, fields := hundredRows(t), []graph.Field{field("x", tensor.I32, 10)}
	read := func(seed uint64, from, to int) []float64 {
		return must(readBatches(open(t, spec, Options{Training: true, Seed: seed}, fields...), fields, from, to))[0]
	}
	twoPasses := read(1, 0, 20)
	equal(t, "resumed", read(1, 13, 20), twoPasses[130:], nil)
	first, second := twoPasses[:100], twoPasses[100:]
	for _, pass := range [][]float64{first, second} {
		equal(t, "a pass's rows", slices.Sorted(slices.Values(pass)), counting[float64](100), nil)
	}
	if slices.IsSorted(first) || slices.Equal(first, second) || slices.Equal(first, read(2, 0, 10)) {
		t.Error("the order must be shuffled, and change with the pass and with the seed")
	}
}

func TestPermutationsAreUniform(t *testing.T) {
	for _, n := range []int{1, 2, 3, 64, 65, 1000} {
		seen := map[int]bool{}
		for i := range n {
			seen[permute(i, n, 7)] = true
		}
		equal(t, "distinct places", len(seen), n, nil)
	}
	const n, draws = 10, 45_000
	pairs := map[[2]int]float64{}
	for pass := range draws {
		pairs[[2]int{permute(0, n, hash(0, pass)), permute(1, n, hash(0, pass))}]++
	}
	chiSquared, expected := 0.0, float64(draws/(n*(n-1)))
	for _, got := range pairs {
		chiSquared += (got - expected) * (got - expected) / expected
	}
	if len(pairs) != n*(n-1) || chiSquared > 136 { // p = 0.001 at 89 degrees of freedom
		t.Errorf("%d pairs of neighbours, with a chi-squared of %.0f", len(pairs), chiSquared)
	}
}

func TestRandom(t *testing.T) {
	fields := []graph.Field{field("x", tensor.F32, 100, 500), field("y", tensor.I32, 100, 10),
		field("mask", tensor.Bool, 100)}
	read := func(seed uint64, k int) [][]float64 {
		return must(readBatches(Random(fields, []int{0, 7, 7}, seed), fields, k, k+1))
	}
	got := read(1, 5)
	var mean, square float64
	for _, v := range got[0] {
		mean, square = mean+v/50_000, square+v*v/50_000
	}
	if math.Abs(mean) > 0.03 || math.Abs(square-1) > 0.03 {
		t.Errorf("floats have the mean %v and the variance %v", mean, square)
	}
	equal(t, "ranges", []float64{slices.Min(got[1]), slices.Max(got[1]), slices.Max(got[2])}, []float64{0, 6, 1}, nil)
	if !slices.Equal(got[0], read(1, 5)[0]) || slices.Equal(got[0], read(1, 6)[0]) ||
		slices.Equal(got[0], read(2, 5)[0]) {
		t.Error("a batch must be a function of its seed and its number")
	}
}

func TestFillAllocatesNothing(t *testing.T) {
	fields := []graph.Field{field("x", tensor.F32, 10)}
	buffers := buffersFor(fields)
	for _, s := range []Source{Random(fields, nil, 0), open(t, hundredRows(t), Options{Training: true}, fields...)} {
		equal(t, "allocations", testing.AllocsPerRun(10, func() { must(s.Fill(3, buffers)) }), 0.0, nil)
	}
}

func BenchmarkFill(b *testing.B) {
	fields := []graph.Field{field("x", tensor.F32, 64, 3, 32, 32)}
	spec := arraysAt(write(b, "x.npy", npy("|u1", "False", "5000, 3, 32, 32", string(make([]byte, 5000*3072)))))
	spec.Shuffle = true
	for name, s := range map[string]Source{"random": Random(fields, nil, 0),
		"bytes on disk": open(b, spec, Options{Training: true}, fields...)} {
		b.Run(name, func(b *testing.B) {
			for k, buffers := 0, buffersFor(fields); b.Loop(); k++ {
				must(s.Fill(k, buffers))
			}
		})
	}
}
