package tests

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestConformanceOnCUDA(t *testing.T) {
	if os.Getenv("STANDIN") == "" && os.Getenv("TC_TEST_GPU") != "1" {
		t.Skip("run it under tests/standin/with, or with a GPU and TC_TEST_GPU=1")
	}
	models, _ := filepath.Glob("conformance/*/model.tl")
	if len(models) == 0 {
		t.Fatal("there are no cases")
	}
	for _, model := range models {
		dir := filepath.Dir(model)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			t.Parallel()
			run := func(flags ...string) string {
				out := filepath.Join(t.TempDir(), "cuda"+strings.Join(flags, ""))
				tc(t, append([]string{"run", model, "--weights", filepath.Join(dir, "init.safetensors"), "--out", out, "--target", "cuda"}, flags...)...)
				return out
			}
			first, least := run(), run("--budget=min")
			compareMetrics(t, first, dir)
			requireSameFiles(t, first, least, "metrics.jsonl")
			expected, _ := filepath.Glob(filepath.Join(dir, "expected.*.safetensors"))
			for _, path := range expected {
				name := strings.TrimPrefix(filepath.Base(path), "expected.")
				compareTensors(t, first, dir, name)
				requireSameFiles(t, first, least, name)
			}
		})
	}
}
