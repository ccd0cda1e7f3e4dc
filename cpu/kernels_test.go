package cpu_test

import (
	"bytes"
	"fmt"
	"os"
	"testing"

	"tc/codegen/c"
	"tc/cpu"
	"tc/internal/devicetest"
	"tc/internal/driver/build"
	"tc/internal/ir/kernel"
	"tc/internal/ir/launch"
	"tc/internal/ir/tensor"
	"tc/internal/program"
	"tc/internal/runtime/device"
)

var long = os.Getenv("TC_LONG_TESTS") != ""

func backend(precision kernel.Precision) devicetest.Backend {
	b := devicetest.Backend{
		Options: build.Options{Target: c.Target, Precision: precision},
		Open:    func(p *launch.Program) (device.Device, error) { return cpu.Open(p, cpu.Options{Threads: 3}) },
	}
	if precision == kernel.BF16 {
		b.Tolerance = 0.01 // a sum in another order may round to the next bf16 number
	}
	return b
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func newCase(fill func(*devicetest.Case)) *devicetest.Case {
	c := devicetest.NewCase(1)
	fill(c)
	return c
}

func planned(t testing.TB, c *devicetest.Case, precision kernel.Precision) (*program.Program, *launch.Program) {
	p := c.Program()
	return p, must(build.New(p, backend(precision).Options))(t).Launch
}

func TestKernelsEqualTheInterpreter(t *testing.T) {
	for name, fill := range cases {
		t.Run(name, func(t *testing.T) { newCase(fill).Compare(t, backend(kernel.F32)) })
	}
}

func TestStoredVariables(t *testing.T) {
	for _, format := range tensor.Formats {
		for _, precision := range []kernel.Precision{kernel.F32, kernel.BF16} {
			if !long && (format == tensor.F32 || (format == tensor.Int8) != (precision == kernel.BF16)) {
				continue
			}
			t.Run(fmt.Sprint(format, "/", precision), func(t *testing.T) {
				c := newCase(devicetest.ReadStored(format))
				devicetest.WriteStored(format)(c)
				c.Compare(t, backend(precision))
			})
		}
	}
}

func TestKernelsInBF16(t *testing.T) {
	names := []string{"attention"}
	if long {
		names = append(names, "masks", "wide heads", "columns", "transposes")
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) { newCase(cases[name]).Compare(t, backend(kernel.BF16)) })
	}
}

func TestRandomProgramsEqualTheInterpreter(t *testing.T) {
	programs := uint64(2)
	if long {
		programs = 200
	}
	for seed := range programs {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			b := backend(kernel.F32)
			if seed%4 == 1 {
				b = backend(kernel.BF16)
				b.Tolerance = 0.1
			}
			b.TileBytes = []int{1000, 0, 0}[seed%3]
			devicetest.RandomCase(seed, 12+int(seed%23), b.Precision == kernel.BF16).Compare(t, b)
		})
	}
}

func TestThreadsChangeNoBit(t *testing.T) {
	for name, fill := range cases {
		c := newCase(fill)
		p, launches := planned(t, c, kernel.F32)
		want, names := c.Run(t, p, must(cpu.Open(launches, cpu.Options{Threads: 1}))(t))
		for _, threads := range []int{2, 7, 40} {
			got, _ := c.Run(t, p, must(cpu.Open(launches, cpu.Options{Threads: threads}))(t))
			for i := range want {
				if !bytes.Equal(got[i].Data, want[i].Data) {
					t.Fatalf("%s: %s differs on %d threads", name, names[i], threads)
				}
			}
		}
	}
}

func TestLargeShapesEqualTheInterpreter(t *testing.T) {
	seeds := uint64(1)
	if long {
		seeds = 40
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			c := devicetest.NewCase(seed)
			largeShapes(c)
			c.Compare(t, backend(kernel.F32))
		})
	}
}
