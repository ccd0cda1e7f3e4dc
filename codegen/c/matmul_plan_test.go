package c

import (
	"math/rand/v2"
	"testing"

	"tc/codegen/internal/clike"
	"tc/internal/ir/tensor"
)

// Shapes too large to run here still need blocks that the C can work with.
func TestEveryProductHasAPlan(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	size := func() int { return max(1, 1<<random.IntN(21)+random.IntN(3)-1) }
	for range 150 {
		p := product{jobs: 1 + random.IntN(3), m: size(), n: size(), k: size()}
		p.bytes = 4 * (p.m*p.k + p.k*p.n + p.m*p.n)
		factors := func(outer int) factor {
			f := []factor{{step: 1, outer: p.k}, {step: outer, outer: 1}, {step: 2 * outer, outer: 2}}[random.IntN(3)]
			f.dtype = []tensor.DType{tensor.F32, tensor.BF16}[random.IntN(2)]
			return f
		}
		p.a, p.b = factors(p.m), factors(p.n)
		for _, m := range machines {
			b := p.plan(m)
			if b.together == 0 || clike.CeilDiv(p.m, b.mc)%b.together != 0 {
				t.Fatalf("%+v on %+v: a group of tasks of %+v is not in one strip", p, m, b)
			}
			if b.packsA && !p.transposesA() && b.ac != b.rows {
				t.Fatalf("%+v on %+v: %+v packs more rows of A at once than k_pack_a does", p, m, b)
			}
			if b.rows == 0 || b.rows > p.m || b.mc%b.ac != 0 || b.ac%b.rows != 0 || b.nc%(b.vectors*m.lanes) != 0 {
				t.Fatalf("%+v on %+v: the blocks of %+v are not whole tiles", p, m, b)
			}
		}
	}
}

func TestLargeProductsFillManyCores(t *testing.T) {
	for _, shape := range [][3]int{{256, 1024, 1024}, {512, 768, 3072}, {768, 512, 128}, {32, 4096, 4096}} {
		p := product{jobs: 1, m: shape[0], n: shape[1], k: shape[2], bytes: 2 << 20}
		p.a = factor{dtype: tensor.F32, step: 1, outer: p.k}
		p.b = p.a
		for _, m := range machines {
			if b := p.plan(m); clike.CeilDiv(p.m, b.mc)*clike.CeilDiv(p.n, b.nc) < 24 {
				t.Errorf("%v on %+v: %+v makes too few tasks", shape, m, b)
			}
		}
	}
}
