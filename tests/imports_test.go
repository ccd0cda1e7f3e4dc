package tests

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// layers are the design, lowest first. A package may import those of its own entry, and of lower layers.
// An entry covers the folders beneath it, unless they have one of their own.
var layers = [][]string{
	{"internal/base", "planner", "stdlib", "examples"},
	{"internal/ir", "lang"},
	{"internal/program"},
	{"internal/format", "internal/runtime"},
	{"compiler", "codegen", "cuda/internal/nvidia"},
	{"cpu", "cuda"},
	{"internal/driver/build"},
	{"internal/driver"},
	{"internal/driver/train", "internal/driver/serve", "internal/tools", "internal/devicetest"},
	{"cmd", "tests"},
}

// entryOf finds the longest entry of layers that covers a package.
func entryOf(pkg string) (entry string, layer int) {
	for i, entries := range layers {
		for _, e := range entries {
			if (pkg == e || strings.HasPrefix(pkg, e+"/")) && len(e) > len(entry) {
				entry, layer = e, i
			}
		}
	}
	return entry, layer
}

func TestImportsPointOneWay(t *testing.T) {
	dependOnSources()
	listing, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "tc/...").Output()
	if err != nil {
		t.Fatal(err)
	}
	isForeign := func(path string) bool { return !strings.HasPrefix(path, "tc/") }
	for line := range strings.Lines(string(listing)) {
		paths := slices.DeleteFunc(strings.Fields(line), isForeign)
		entry, layer := entryOf(strings.TrimPrefix(paths[0], "tc/"))
		if entry == "" {
			t.Errorf("%s is in no layer", paths[0])
		}
		for _, imported := range paths[1:] {
			if other, below := entryOf(strings.TrimPrefix(imported, "tc/")); other != entry && below >= layer {
				t.Errorf("%s imports %s, which is not below it", paths[0], imported)
			}
		}
	}
}
