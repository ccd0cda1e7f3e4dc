package compiler_test

import (
	"fmt"
	"os"
	"testing"

	"tc/compiler"
	"tc/internal/devicetest"
	"tc/internal/driver/build"
	"tc/internal/ir/kernel"
)

// simulated is a back end that runs kernels in Go, with a made-up cost model.
func simulated(epilogue kernel.Epilogue) devicetest.Backend {
	target := kernel.Target{
		Align: 64, RowMajorWeights: true, ReadsAnyFactor: epilogue == kernel.AnyLoop,
		Epilogue:  func(kernel.Heavy) kernel.Epilogue { return epilogue },
		Workspace: func(*kernel.Kernel) int { return 0 },
		Seconds:   func(k *kernel.Kernel) float64 { return 1e-6 + k.FLOPs()/1e11 + float64(k.Bytes())/1e10 },
		Reserved:  func(int) int { return 0 },
	}
	return devicetest.Backend{Options: build.Options{Target: target, Precision: kernel.F32}, Open: devicetest.Simulate}
}

// likeAGPU turns on the passes that only a GPU's target uses, with thresholds that small programs reach.
func likeAGPU() devicetest.Backend {
	backend := simulated(kernel.AddRelu)
	backend.Target.ProductMultiple = func(kernel.Precision) int { return 8 }
	backend.Target.LaunchFLOPs, backend.Target.MaxArguments = 1<<13, 40
	return backend
}

func TestRandomProgramsEqualTheInterpreter(t *testing.T) {
	programs := uint64(120)
	if os.Getenv("TC_LONG_TESTS") != "" {
		programs = 3000
	}
	for seed := range programs {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			backend := simulated(kernel.AnyLoop)
			if seed%6 == 1 || seed%12 >= 8 {
				backend = likeAGPU()
			}
			switch seed % 6 {
			case 2:
				backend.Budget = build.Least
			case 3:
				backend.Disable = []string{compiler.Optimizations[int(seed/12)%len(compiler.Optimizations)]}
			case 4:
				backend.Precision, backend.Tolerance = kernel.BF16, 0.002
				if backend.Target.LaunchFLOPs > 0 { // it rounds biases, and joined products round less often
					backend.Tolerance = 0.01
				}
			}
			devicetest.RandomCase(seed, 8+int(seed%23), backend.Precision == kernel.BF16).Compare(t, backend)
		})
	}
}

func TestRandomProgramsInTinyTiles(t *testing.T) {
	programs := uint64(30)
	if os.Getenv("TC_LONG_TESTS") != "" {
		programs = 3000
	}
	for seed := range programs {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			backend := simulated(kernel.AnyLoop)
			switch seed % 5 {
			case 1:
				backend = likeAGPU()
			case 2:
				backend.Budget = build.Least
			case 3:
				backend.Precision, backend.Tolerance = kernel.BF16, 0.01
			}
			backend.TileBytes = []int{100, 400, 1500}[seed%3]
			devicetest.RandomCase(seed, 6+int(seed%17), backend.Precision == kernel.BF16).Compare(t, backend)
		})
	}
}
