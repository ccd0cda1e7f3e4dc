package cuda

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"tc/codegen/cu"
	"tc/compiler"
	"tc/cuda/internal/nvidia"
	"tc/internal/base/cache"
	planning "tc/internal/driver/build"
	"tc/internal/ir/kernel"
	"tc/internal/ir/launch"
)

func planned(t *testing.T, path string, arch cu.Arch, precision kernel.Precision) (*launch.Program, []cu.Code) {
	t.Helper()
	return plannedWith(t, path, nil, arch, precision)
}

func plannedWith(
	t *testing.T, path string, set map[string]string, arch cu.Arch, precision kernel.Precision,
) (*launch.Program, []cu.Code) {
	t.Helper()
	program, _, err := compiler.Load(path, compiler.Source{Set: set}, nil)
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

// report compiles a kernel and returns ptxas's report on it. Reports are cached, so only new kernels take any time.
func report(compiler *nvidia.NVRTC, reports *cache.Cache, code cu.Code, arch cu.Arch) ([]byte, error) {
	key := cache.KeyOf("ptxas", compiler.Path, compiler.Version.String(), cubinName(code, arch))
	return reports.Get(key, func() ([]byte, error) {
		cubin, log, err := compiler.Compile("kernel.cu", code.Source, append(flags(arch), "--ptxas-options=-v")...)
		if err != nil || !strings.HasPrefix(string(cubin), "\x7fELF") || !strings.Contains(log, "spill stores") {
			return nil, fmt.Errorf("no cubin with a report: %v\n%s", err, log)
		}
		return []byte(log), nil
	})
}

// With TC_LONG_TESTS=1 it takes every conformance case and workload, and with TC_NVRTC_ONE_IN=N
// only every Nth of their kernels.
func TestNVRTCCompilesEveryKernel(t *testing.T) {
	if os.Getenv("CUDA_HOME") == "" || os.Getenv("STANDIN") != "" {
		t.Skip("needs the real NVRTC: run tests/cuda/install, and set CUDA_HOME")
	}
	compiler, err := nvrtc()
	if err != nil {
		t.Fatal(err)
	}
	oneIn, _ := strconv.Atoi(os.Getenv("TC_NVRTC_ONE_IN"))
	paths, _ := filepath.Glob("../bench/workloads/*.tl")
	cases, _ := filepath.Glob("../tests/conformance/*/model.tl")
	paths = append(paths, cases...)
	if os.Getenv("TC_LONG_TESTS") == "" {
		paths = []string{"../tests/conformance/05_running_sum/model.tl"}
	}

	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	reports, seen, compiled := cache.Open(), map[string]bool{}, 0
	for _, path := range paths {
		for _, arch := range []cu.Arch{80, 90} {
			for _, precision := range []kernel.Precision{kernel.F32, kernel.TF32, kernel.BF16} {
				var set map[string]string
				if filepath.Base(path) == "gpt.tl" && arch == 90 {
					set = map[string]string{"batch": "32"} // which has enough heads to give each a block
				}
				p, codes := plannedWith(t, path, set, arch, precision)
				for i, code := range codes {
					if code.Source == "" || seen[cubinName(code, arch)] {
						continue
					}
					seen[cubinName(code, arch)] = true
					if len(seen)%max(oneIn, 1) != 0 {
						continue
					}
					compiled++
					group.Go(func() error {
						log, err := report(compiler, reports, code, arch)
						if spilled := spills.Find(log); spilled != nil && strings.Contains(path, "workloads") {
							err = errors.New(string(spilled))
						}
						if err != nil {
							t.Errorf("%s, %v, %s, %s: %v", path, arch, precision, kernelName(p, i), err)
						}
						return nil
					})
				}
			}
		}
		t.Logf("%s: %d of %d kernels so far", path, compiled, len(seen))
	}
	_ = group.Wait() // the goroutines report failures through t
}
