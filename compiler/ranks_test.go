package compiler_test

import (
	"slices"
	"testing"

	"tc/compiler"
	"tc/compiler/internal/rewrite"
	"tc/internal/ir/graph"
)

func TestRanksRoundWhereOneDoes(t *testing.T) {
	const text = `import nn
		import optim
		layers = [nn.Linear(8, 8) for i in range(3)]
		opt = optim.AdamW(layers)
		train fit {
			input x: f32[4, 8]
			h = f32(layers[0](x)) + layers[1](x)
			minimize(mean(zeros(4, 8) + h + layers[2](h)), opt)
		}`
	roundings := func(ranks int, shard bool) (of []string) {
		p, _, err := compiler.Load("model.tl", compiler.Source{
			Ranks: ranks, Shard: shard, ReadFile: func(string) ([]byte, error) { return []byte(text), nil },
		}, nil)
		if err != nil {
			t.Fatal(err)
		}
		for _, n := range rewrite.RoundProducts(p.Train.Main().Graph, false).Nodes() {
			if n.Op == graph.Round && n.Stage == graph.Forward {
				of = append(of, n.In[0].Op.Name())
			}
		}
		return of
	}
	want := roundings(1, false)
	for _, shard := range []bool{false, true} {
		if got := roundings(2, shard); len(want) == 0 || !slices.Equal(got, want) {
			t.Errorf("two ranks (shard: %t) round the results of %v, and one those of %v", shard, got, want)
		}
	}
}
