package cuda

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"tc/codegen/cu"
	"tc/compiler"
	planning "tc/internal/build"
	"tc/internal/kernel"
	"tc/internal/launch"
)

func planned(t *testing.T, path string, arch cu.Arch, precision kernel.Precision) (*launch.Program, []cu.Code) {
	t.Helper()
	program, _, err := compiler.Evaluate(path, compiler.Source{})
	if err != nil {
		t.Fatal(err)
	}
	plan, err := planning.New(program, planning.Options{Target: *cu.Target(arch), Precision: precision})
	if err != nil {
		t.Fatal(err)
	}
	codes, err := generate(plan.Launch, arch)
	if err != nil {
		t.Fatal(err)
	}
	return plan.Launch, codes
}

var spills = regexp.MustCompile(`[1-9]\d* bytes spill (stores|loads)`)

func TestNVRTCCompilesEveryKernel(t *testing.T) {
	if os.Getenv("CUDA_HOME") == "" || os.Getenv("STANDIN") != "" {
		t.Skip("needs the real NVRTC: run tests/cuda/install, and set CUDA_HOME")
	}
	real, err := nvrtc()
	if err != nil {
		t.Fatal(err)
	}
	paths, _ := filepath.Glob("../bench/workloads/*.tl")
	cases, _ := filepath.Glob("../tests/conformance/*/model.tl")
	if paths = append(paths, cases...); os.Getenv("TC_LONG_TESTS") == "" {
		paths = []string{"../tests/conformance/05_running_sum/model.tl"}
	}

	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	seen := map[string]bool{}
	for _, path := range paths {
		for _, arch := range []cu.Arch{80, 90} {
			for _, precision := range []kernel.Precision{kernel.F32, kernel.TF32, kernel.BF16} {
				p, codes := planned(t, path, arch, precision)
				for i, code := range codes {
					if code.Source == "" || seen[cubinName(code, arch)] {
						continue
					}
					seen[cubinName(code, arch)] = true
					group.Go(func() error {
						cubin, log, err := real.Compile("kernel.cu", code.Source, append(flags(arch), "--ptxas-options=-v")...)
						spilled := strings.Contains(path, "workloads") && spills.MatchString(log)
						if err != nil || spilled || !strings.HasPrefix(string(cubin), "\x7fELF") || !strings.Contains(log, "spill stores") {
							t.Errorf("%s, %v, %s, %s: %v\n%s", path, arch, precision, kernelName(p, i), err, log)
						}
						return nil
					})
				}
			}
		}
	}
	_ = group.Wait() // failures are the test's
	t.Logf("NVRTC %v compiled %d different kernels of %d programs", real.Version, len(seen), len(paths))
}
