package c_test

import (
	"regexp"
	"strconv"
	"testing"

	"tc/codegen/c"
	"tc/internal/devicetest"
	"tc/internal/driver/build"
	"tc/internal/ir/graph"
)

// A long sum has an array of doubles beside its array of floats. Both are on a stack that may have only 128 KiB.
func TestStripsFitASmallStack(t *testing.T) {
	test := devicetest.NewCase(1)
	terms := test.Apply(graph.Mul, test.Floats(32, 8209, 1), test.Floats(32, 1, 5440))
	test.Output(test.Reduce(graph.Add, terms, graph.AxesOf(1)))
	plan, err := build.New(test.Program(), build.Options{Target: c.Target})
	if err != nil {
		t.Fatal(err)
	}
	arrays, bytes := regexp.MustCompile(`(v[fd]) \w+\[CEIL_DIV\((\d+), VL\)\]`), 0
	for _, file := range c.Files(plan.Launch.Kernels) {
		for _, array := range arrays.FindAllStringSubmatch(file.Text, -1) {
			columns, _ := strconv.Atoi(array[2])
			bytes += columns * map[string]int{"vf": 4, "vd": 8}[array[1]]
		}
	}
	if bytes == 0 || bytes > 64<<10 {
		t.Errorf("the strip's arrays take %d bytes, want some and at most 64 KiB", bytes)
	}
}
