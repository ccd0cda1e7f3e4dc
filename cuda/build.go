package cuda

// This file compiles a program's kernels to cubins with NVRTC, or finds them in a .tcx or in the cache.

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"tc/codegen/cu"
	"tc/cuda/internal/nvidia"
	"tc/internal/base/cache"
	"tc/internal/ir/launch"
)

// Sources gives a .cu file for each kernel, by name. Its first lines say how it is launched. It needs no library.
func Sources(p *launch.Program, arch cu.Arch) (map[string]string, error) {
	codes, err := generate(p, arch)
	if err != nil {
		return nil, err
	}
	files := map[string]string{}
	for i, code := range codes {
		var text strings.Builder
		fmt.Fprintf(&text, "// %s\n", strings.ReplaceAll(strings.TrimSpace(p.Kernels[i].String()), "\n", "\n// "))
		for _, entry := range code.Entries {
			fmt.Fprintf(&text, "// Launch %s with grid %v, block %v and %d bytes of dynamic shared memory.\n",
				entry.Name, entry.Grid, entry.Block, entry.Shared)
		}
		if code.Gemm != nil {
			fmt.Fprintf(&text, "// Call cublasLtMatmul with %+v.\n", *code.Gemm)
		}
		files[kernelName(p, i)+".cu"] = text.String() + code.Source
	}
	return files, nil
}

// Build compiles a program's kernels, or finds them in the cache, and returns what Options.Cubins
// takes. It needs NVRTC, and no GPU.
func Build(p *launch.Program, arch cu.Arch) ([]byte, error) {
	codes, err := generate(p, arch)
	if err != nil {
		return nil, err
	}
	cubins, err := build(p, codes, arch, arch, nil)
	if err != nil {
		return nil, err
	}
	named := map[string][]byte{}
	for i, cubin := range cubins {
		if cubin != nil {
			named[cubinName(codes[i], arch)] = cubin
		}
	}
	return json.Marshal(named)
}

func generate(p *launch.Program, arch cu.Arch) ([]cu.Code, error) {
	codes := make([]cu.Code, len(p.Kernels))
	for i, k := range p.Kernels {
		var err error
		if codes[i], err = cu.Generate(k, p.Precision, arch); err != nil {
			return nil, fmt.Errorf("cannot write %s: %w", describe(p, firstLaunch(p, i)), err)
		}
	}
	return codes, nil
}

func flags(arch cu.Arch) []string {
	return []string{
		"--gpu-architecture=" + arch.String(), "--std=c++17", "--fmad=false", "--device-as-default-execution-space",
	}
}

// cubinName changes with the source, so a cubin from another version of tc is not taken for this one's.
func cubinName(code cu.Code, arch cu.Arch) string {
	hash := sha256.Sum256([]byte(strings.Join(append(flags(arch), code.Source), "\x00")))
	return fmt.Sprintf("%x.%v.cubin", hash[:12], arch)
}

// runsOn reports whether a cubin runs on a GPU, which must have the same major version and no lower a minor one.
func runsOn(cubin, gpu cu.Arch) bool { return cubin/10 == gpu/10 && cubin <= gpu }

// build gives each code's cubin for a GPU, or nil if the code has no source. The codes were generated for the planned
// architecture. It takes what it can from `built`, a result of Build, and compiles the rest in parallel.
func build(p *launch.Program, codes []cu.Code, planned, gpu cu.Arch, built []byte) ([][]byte, error) {
	var given map[string][]byte
	_ = json.Unmarshal(built, &given) // another target's objects do not parse, and then everything is compiled
	cubins := make([][]byte, len(codes))
	var missing []int
	for i, code := range codes {
		if runsOn(planned, gpu) {
			cubins[i] = given[cubinName(code, planned)]
		}
		if cubins[i] == nil && code.Source != "" {
			missing = append(missing, i)
		}
	}
	if len(missing) == 0 {
		return cubins, nil
	}

	compiler, err := nvrtc()
	if err != nil {
		return nil, err
	}
	arch, err := nearestArch(compiler, gpu)
	if err != nil {
		return nil, err
	}
	diskCache := cache.Open()
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, i := range missing {
		group.Go(func() (err error) {
			key := cache.KeyOf(compiler.Path, compiler.Version.String(), cubinName(codes[i], arch))
			cubins[i], err = diskCache.Get(key, func() ([]byte, error) {
				cubin, log, err := compiler.Compile(p.Kernels[i].Name()+".cu", codes[i].Source, flags(arch)...)
				if err != nil {
					return nil, fmt.Errorf("cannot compile %s: %w\n%s", describe(p, firstLaunch(p, i)), err, log)
				}
				return cubin, nil
			})
			return err
		})
	}
	return cubins, group.Wait()
}

// nearestArch is the latest architecture that an NVRTC knows and whose code a GPU runs.
func nearestArch(compiler *nvidia.NVRTC, gpu cu.Arch) (cu.Arch, error) {
	for _, known := range slices.Backward(compiler.Archs) {
		if runsOn(cu.Arch(known), gpu) {
			return cu.Arch(known), nil
		}
	}
	oldest, newest := cu.Arch(compiler.Archs[0]), cu.Arch(compiler.Archs[len(compiler.Archs)-1])
	return 0, fmt.Errorf("NVRTC %v (%s) does not compile for %v, only from %v to %v\n"+
		"set CUDA_HOME to a version that does", compiler.Version, compiler.Path, gpu, oldest, newest)
}
