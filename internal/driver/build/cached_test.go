package build_test

import (
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"tc/codegen"
	"tc/codegen/c"
	"tc/compiler"
	"tc/internal/base/cache"
	"tc/internal/devicetest"
	"tc/internal/driver/build"
	"tc/internal/ir/kernel"
)

func TestACachedPlanIsTheFreshOne(t *testing.T) {
	t.Setenv("TC_CACHE", t.TempDir())
	folder := cache.Open().Dir()
	text := devicetest.RandomSource(rand.New(rand.NewPCG(5, 1)))
	plain := build.Options{Target: c.Target, Precision: kernel.F32}
	for _, tt := range []struct {
		change, text string
		options      build.Options
		entries      int
	}{
		{"the first", text, plain, 1},
		{"the same", text, plain, 1},
		{"lines moved", "# a comment\n\n" + text, plain, 1},
		{"a number", strings.Replace(text, "lr = 0.01", "lr = 0.02", 1), plain, 2},
		{"an operand", strings.Replace(text, "x = layers[0](old)", "x = layers[1](old)", 1), plain, 3},
		{"the precision", text, build.Options{Target: c.Target, Precision: kernel.BF16}, 4},
		{"the budget", text, build.Options{Target: c.Target, Precision: kernel.F32, Budget: build.Least}, 5},
	} {
		program, _, err := compiler.Load("model.tl", sourceOf(tt.text), nil)
		must(0, err)
		got, want := must(build.Cached(program, tt.options, "")), must(build.New(program, tt.options))
		sameLaunches := codegen.Listing(got.Launch) == codegen.Listing(want.Launch)
		if !sameLaunches || got.Recompute != want.Recompute || got.Unbudgeted != want.Unbudgeted {
			t.Errorf("%s: the cached plan differs", tt.change)
		}
		if entries := len(must(os.ReadDir(folder))); entries != tt.entries {
			t.Errorf("%s: %d plans in the cache, want %d", tt.change, entries, tt.entries)
		}
	}
}
