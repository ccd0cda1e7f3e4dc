package build_test

import (
	"fmt"
	"os"
	"testing"

	"tc/codegen/c"
	"tc/compiler"
	"tc/cpu"
	"tc/internal/devicetest"
	"tc/internal/ir/kernel"
	"tc/internal/ir/launch"
	"tc/internal/runtime/device"
)

// sourceOf returns a source whose every file has the given text.
func sourceOf(text string) compiler.Source {
	return compiler.Source{ReadFile: func(string) ([]byte, error) { return []byte(text), nil }}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestABudgetChangesNoBit(t *testing.T) {
	simulated, compiled := uint64(6), uint64(1)
	if os.Getenv("TC_LONG_TESTS") != "" {
		simulated, compiled = 150, 10
	}
	for seed := range simulated + compiled {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			backend := devicetest.Backend{Open: devicetest.Simulate}
			if seed < compiled {
				backend.Open = func(p *launch.Program) (device.Device, error) { return cpu.Open(p, cpu.Options{}) }
			}
			backend.Target, backend.Precision = c.Target, []kernel.Precision{kernel.F32, kernel.F32,
				kernel.BF16}[seed%3]
			backend.TileBytes = []int{0, 300, 0, 150}[seed%4]
			devicetest.CheckBudgets(t, backend, seed)
		})
	}
}

func TestOffloadingChangesNoBit(t *testing.T) {
	simulated, compiled := uint64(2), uint64(1)
	if os.Getenv("TC_LONG_TESTS") != "" {
		simulated, compiled = 100, 10
	}
	for seed := range simulated + compiled {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			backend := devicetest.Backend{Open: devicetest.Simulate}
			if seed < compiled {
				backend.Open = func(p *launch.Program) (device.Device, error) {
					return cpu.Open(p, cpu.Options{Offload: t.TempDir()})
				}
			}
			backend.Target, backend.Precision = c.Target, []kernel.Precision{kernel.F32, kernel.F32,
				kernel.BF16}[seed%3]
			backend.TileBytes = []int{0, 300, 0, 150}[seed%4]
			devicetest.CheckOffloading(t, backend, seed)
		})
	}
}

func TestPrintingChangesNoBit(t *testing.T) {
	seeds := uint64(2)
	if os.Getenv("TC_LONG_TESTS") != "" {
		seeds = 40
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			backend := devicetest.Backend{Open: devicetest.Simulate}
			if seed%4 >= 2 {
				backend.Open = func(p *launch.Program) (device.Device, error) { return cpu.Open(p, cpu.Options{}) }
			}
			backend.Target, backend.Precision = c.Target, []kernel.Precision{kernel.BF16, kernel.F32}[seed%2]
			devicetest.CheckPrints(t, backend, seed)
		})
	}
}
