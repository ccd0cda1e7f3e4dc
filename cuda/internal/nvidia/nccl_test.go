package nvidia

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unsafe"
)

// The stand-in's own declarations are checked too: it is compiled with the header's types.
func TestNCCLAgreesWithItsHeaders(t *testing.T) {
	cuda := os.Getenv("CUDA_HOME")
	include := filepath.Join(cmp.Or(os.Getenv("NCCL_HOME"), cuda), "include")
	if _, err := os.Stat(filepath.Join(include, "nccl.h")); err != nil || cuda == "" {
		t.Skip("needs CUDA_HOME, with nccl.h there or in NCCL_HOME")
	}
	var source strings.Builder
	source.WriteString(preamble + "#include <nccl.h>\n")
	assert := func(format string, args ...any) { fmt.Fprintf(&source, "static_assert("+format+");\n", args...) }
	assert("ncclSuccess == 0 && ncclSum == %d && ncclInt32 == %d && ncclFloat32 == %d", ncclSum, ncclInt32, ncclFloat32)
	assert("sizeof(ncclUniqueId) == %d", unsafe.Sizeof(UniqueID{}))
	for field := range reflect.TypeFor[ncclFunctions]().Fields() {
		assert("takes<%s>(%s)", signature(field.Type), field.Tag.Get("c"))
	}
	source.WriteString("#include \"../../../tests/standin/nccl.cc\"\n")

	compiler := exec.Command("g++", "-std=c++17", "-fsyntax-only", "-x", "c++", "-",
		"-I.", "-I"+include, "-I"+cuda+"/include")
	targets, _ := filepath.Glob(cuda + "/targets/*/include")
	for _, folder := range targets {
		compiler.Args = append(compiler.Args, "-I"+folder)
	}
	compiler.Stdin = strings.NewReader(source.String())
	if output, err := compiler.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}
