package cpu_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	host "golang.org/x/sys/cpu"

	"tc/codegen/c"
	"tc/internal/devicetest"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
)

// machines are flags for each vector width that the host can run, the narrowest first.
func machines() []string {
	switch {
	case runtime.GOARCH != "amd64":
		return []string{"-march=armv8-a"}
	case host.X86.HasAVX512BF16:
		return []string{"-march=x86-64", "-march=haswell", "-march=skylake-avx512", "-march=cooperlake"}
	case host.X86.HasAVX512BW:
		return []string{"-march=x86-64", "-march=haswell", "-march=skylake-avx512"}
	case host.X86.HasAVX2:
		return []string{"-march=x86-64", "-march=haswell"}
	}
	return []string{"-march=x86-64"}
}

func needLong(t *testing.T, program string) {
	if !long {
		t.Skip("set TC_LONG_TESTS=1")
	}
	if _, err := exec.LookPath(program); err != nil {
		t.Skip(err)
	}
}

func TestEveryCompilerAndWidth(t *testing.T) {
	for _, compiler := range []string{"gcc", "clang"} {
		for _, machine := range append(machines(), "-DEMULATE_PAIRS") {
			t.Run(compiler+machine, func(t *testing.T) {
				needLong(t, compiler)
				t.Setenv("CC", compiler)
				t.Setenv("TC_CFLAGS", machine)
				TestFunctionsAreAccurate(t)
				TestKernelsEqualTheInterpreter(t)
				TestKernelsInBF16(t)
			})
		}
	}
}

func kernelsOf(t *testing.T, c *devicetest.Case, precision kernel.Precision) []*kernel.Kernel {
	_, launches := planned(t, c, precision)
	return launches.Kernels
}

// allKernels are those of all the cases and some random programs.
func allKernels(t *testing.T) (kernels []*kernel.Kernel) {
	add := func(c *devicetest.Case, precision kernel.Precision) {
		kernels = append(kernels, kernelsOf(t, c, precision)...)
	}
	for _, fill := range cases {
		add(newCase(fill), kernel.F32)
	}
	add(newCase(attention), kernel.BF16)
	for seed := range uint64(2) {
		add(devicetest.RandomCase(seed, 20, true), []kernel.Precision{kernel.F32, kernel.BF16}[seed%2])
	}
	return kernels
}

// emitted writes the C of some kernels, and returns its folder and .c files.
func emitted(t *testing.T, kernels []*kernel.Kernel) (dir string, units []string) {
	dir = t.TempDir()
	for _, file := range c.Files(kernels) {
		if err := os.WriteFile(filepath.Join(dir, file.Name), []byte(file.Text), 0o600); err != nil {
			t.Fatal(err)
		}
		if strings.HasSuffix(file.Name, ".c") {
			units = append(units, file.Name)
		}
	}
	return dir, units
}

func run(t *testing.T, dir, input string, command ...string) {
	t.Helper()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Stdin, cmd.Env = dir, strings.NewReader(input), append(os.Environ(), "ASAN_OPTIONS=detect_leaks=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%.4000s", command[0], err, output)
	}
}

// The sanitizer cannot see masked loads and stores, so it is the narrowest vectors that check the
// tails. The widest check the layouts of scratch and workspace.
func TestKernelsStayInsideTheirOperands(t *testing.T) {
	needLong(t, "gcc")
	all := machines()
	sanitize(t, allKernels(t), slices.Compact([]string{all[0], all[len(all)-1]})...)
}

// A transposed left factor is packed in whole vectors, which must stop at its last row and its last step.
func TestTransposedFactorsStayInsideTheirOperands(t *testing.T) {
	needLong(t, "gcc")
	products := func(c *devicetest.Case) {
		for _, size := range []struct{ m, k, n int }{
			{1531, 1101, 47}, {48, 301, 130}, {30, 301, 70}, {3, 37, 9},
			{7, 38, 70}, {7, 39, 70}, // with few rows the right factor is paired in place, unless the depth is odd
		} {
			c.Output(c.MatMul(c.Transpose(c.Floats(size.k, size.m), 0, 1), c.Floats(size.k, size.n)))
		}
	}
	kernels := slices.Concat(kernelsOf(t, newCase(products), kernel.F32), kernelsOf(t, newCase(products), kernel.BF16))
	sanitize(t, kernels, append(machines(), "-DEMULATE_PAIRS")...)
}

func TestPairedAttentionKernelsStayInsideTheirOperands(t *testing.T) {
	needLong(t, "gcc")
	sanitize(t, kernelsOf(t, newCase(attention), kernel.BF16), "-DEMULATE_PAIRS")
}

// Bands and Winograd's tiles reach past the edges of an image, where they must read zeros instead.
func TestConvKernelsStayInsideTheirOperands(t *testing.T) {
	needLong(t, "gcc")
	type pair = [2]int
	convs := func(c *devicetest.Case) {
		for _, test := range []struct {
			image, filter   []int
			stride, padding pair
		}{
			{[]int{2, 31, 29, 3}, []int{21, 3, 3, 4}, pair{2, 3}, pair{1, 5}},   // few channels
			{[]int{2, 19, 41, 21}, []int{2, 21, 3, 4}, pair{1, 1}, pair{0, 2}},  // few features
			{[]int{3, 27, 30, 32}, []int{48, 32, 3, 4}, pair{2, 2}, pair{1, 0}}, // Winograd in phases
			{[]int{2, 1, 203, 48}, []int{32, 48, 1, 5}, pair{1, 1}, pair{0, 2}}, // and along one axis
		} {
			window := graph.Window{Stride: test.stride, Padding: test.padding, Dilation: pair{1, 1}, Groups: 1}
			x, filter := c.Floats(test.image...), c.Floats(test.filter...)
			c.OutputWithGradients(c.Conv(window, x, filter), x, filter)
		}
	}
	all := machines()
	sanitize(t, kernelsOf(t, newCase(convs), kernel.F32), slices.Compact([]string{all[0], all[len(all)-1]})...)
}

// sanitize runs kernels under AddressSanitizer, built once with each flag.
func sanitize(t *testing.T, kernels []*kernel.Kernel, flags ...string) {
	dir, units := emitted(t, kernels)
	var sizes strings.Builder
	for _, k := range kernels {
		fmt.Fprintln(&sizes, c.Target.Workspace(k), k.Scalars, len(k.Operands))
		for _, operand := range k.Operands {
			fmt.Fprintln(&sizes, operand.Low*operand.DType.Size(), operand.High*operand.DType.Size())
		}
	}
	driver := must(filepath.Abs("testdata/sanitize.c"))(t)
	for _, machine := range flags {
		command := []string{
			"gcc", "-O1", machine, "-fno-strict-aliasing", "-fsanitize=address", "-I.", "-o", "sanitized", driver,
		}
		run(t, dir, "", slices.Concat(command, units, []string{"-lm"})...)
		run(t, dir, sizes.String(), filepath.Join(dir, "sanitized"))
	}
}

func TestKernelsCompileForAArch64(t *testing.T) {
	needLong(t, "clang")
	dir, units := emitted(t, allKernels(t))
	run(t, dir, "", append([]string{"clang", "--target=aarch64-linux-gnu", "-ffreestanding", "-O1", "-c"}, units...)...)
}

// Few hosts can run these instructions, and their emulation has narrower vectors. So this may be the only check of
// their assembly, and of the assertions that the widest blocks fit a thread's scratch.
func TestKernelsCompileForAVX512BF16(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("needs compilers for x86-64")
	}
	for _, compiler := range []string{"gcc", "clang"} {
		t.Run(compiler, func(t *testing.T) {
			needLong(t, compiler)
			dir, units := emitted(t, kernelsOf(t, newCase(func(c *devicetest.Case) {
				attention(c)
				x, w := c.Floats(131, 2301), c.Floats(2301, 531)
				c.OutputWithGradients(c.MatMul(x, w), x, w)
				window := graph.Window{Stride: [2]int{2, 2}, Dilation: [2]int{1, 1}, Groups: 1}
				image, filter := c.Floats(5, 31, 29, 7), c.Floats(20, 7, 3, 3)
				c.OutputWithGradients(c.Conv(window, image, filter), image, filter)
			}), kernel.BF16))
			run(t, dir, "", append([]string{compiler, "-march=cooperlake", "-O1", "-c"}, units...)...)
		})
	}
}

func TestPoolHasNoRace(t *testing.T) {
	needLong(t, "gcc")
	program := filepath.Join(t.TempDir(), "pool")
	run(t, ".", "", "gcc", "-O1", "-Wall", "-Werror", "-fsanitize=thread",
		"-Iruntime", "-I../codegen/c/include", "-o", program, "testdata/pool.c")
	run(t, ".", "", program)
}
