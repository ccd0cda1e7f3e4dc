package nvidia

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

// preamble is C++ that gives each C type a code, as `code` does for Go's types. takes<codes...>(f) then checks the
// signature of f.
const preamble = `
#include <cstddef>
#include <type_traits>
#include <cuda.h>
#include <nvrtc.h>
#include <cublasLt.h>
template <class T, class = void> constexpr int size_of = 0;
template <class T>
constexpr int size_of<T, std::enable_if_t<!std::is_void_v<T>, std::void_t<decltype(sizeof(T))>>> = sizeof(T);
template <class T> constexpr int code = std::is_floating_point_v<T> ? -int(sizeof(T)) : sizeof(T);
template <class T> constexpr int code<T*> = 8 + 100 * size_of<T>;
// A void* goes with any pointer, and a handle with any too.
constexpr bool agree(int c, int go) { return c == go || (c == 8 && go % 100 == 8) || (go == 0 && c % 100 == 8); }
template <int... Go, class R, class... A> constexpr bool takes(R (*)(A...)) {
    int c[] = {code<R>, code<A>...}, go[] = {Go...};
    for (size_t i = 0; i < sizeof...(Go); i++)
        if (sizeof...(Go) != sizeof...(A) + 1 || !agree(c[i], go[i])) return false;
    return true;
}
`

// code is a type's size, negative for a float, plus 100 times the size of what it points to.
// A handle's is 0.
func code(t reflect.Type) int {
	switch t.Kind() {
	case reflect.String:
		return 108
	case reflect.Pointer:
		return 8 + 100*int(t.Elem().Size())
	case reflect.Uintptr:
		return 0
	case reflect.Float32:
		return -4
	}
	return int(t.Size())
}

// signature lists the codes of a function's result and of its parameters, as the arguments of takes.
func signature(function reflect.Type) string {
	codes := fmt.Sprint(code(function.Out(0)))
	for in := range function.Ins() {
		codes += fmt.Sprint(", ", code(in))
	}
	return codes
}

func TestBindingsAgreeWithTheHeaders(t *testing.T) {
	home := os.Getenv("CUDA_HOME")
	if home == "" {
		t.Skip("needs NVIDIA's headers: run tests/cuda/install, and set CUDA_HOME")
	}
	var source strings.Builder
	source.WriteString(preamble)
	assert := func(format string, args ...any) { fmt.Fprintf(&source, "static_assert("+format+");\n", args...) }

	constants, err := os.ReadFile("constants.go")
	if err != nil {
		t.Fatal(err)
	}
	declaration := regexp.MustCompile(`(?m)^\t\w+ += (\d+) *(?://)?(.*)$`) // gives the value, and NVIDIA's name for it
	for _, match := range declaration.FindAllStringSubmatch(string(constants), -1) {
		assert("%s == %s", match[2], match[1])
	}

	const result = "cublasLtMatmulHeuristicResult_t"
	layout := reflect.TypeFor[heuristic]()
	assert("sizeof(%s) == %d && alignof(%[1]s) == %[3]d", result, layout.Size(), layout.Align())
	for field := range layout.Fields() {
		name := strings.ToLower(field.Name[:1]) + field.Name[1:]
		assert("offsetof(%s, %s) == %d && sizeof(%[1]s::%[2]s) == %[4]d", result, name, field.Offset, field.Type.Size())
	}

	// The symbol that a name stands for in the headers must be the one that is loaded.
	source.WriteString("#define TEXT(x) #x\n#define SYMBOL(x) TEXT(x)\n")
	for _, table := range []any{driverFunctions{}, nvrtcFunctions{}, blasFunctions{}} {
		for field := range reflect.TypeOf(table).Fields() {
			symbol := field.Tag.Get("c")
			assert("takes<%s>(%s)", signature(field.Type), symbol)
			if symbol != "cuEventElapsedTime" { // CUDA 13 names a second version, which older drivers lack
				assert("__builtin_strcmp(SYMBOL(%s), %q) == 0", strings.TrimSuffix(symbol, "_v2"), symbol)
			}
		}
	}

	arguments := []string{"-std=c++17", "-fsyntax-only", "-x", "c++", "-", "-I" + home + "/include"}
	targets, _ := filepath.Glob(home + "/targets/*/include")
	for _, folder := range targets {
		arguments = append(arguments, "-I"+folder)
	}
	compile := func(source string) ([]byte, error) {
		compiler := exec.Command("g++", arguments...)
		compiler.Stdin = strings.NewReader(source)
		return compiler.CombinedOutput()
	}
	if output, err := compile(source.String()); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	output, _ := compile(preamble + "static_assert(takes<4, 808>(cuDriverGetVersion));")
	if !strings.Contains(string(output), "static assertion") {
		t.Fatalf("a wrong signature passes:\n%s", output)
	}
}
