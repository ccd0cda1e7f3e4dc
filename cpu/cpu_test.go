package cpu_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"tc/cpu"
	"tc/internal/devicetest"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/internal/ir/launch"
	"tc/internal/ir/tensor"
	"tc/internal/runtime/device"
)

const size = 1 << 17

// halving is a program whose one result is half of its one input, and which has several tasks.
func halving(t testing.TB) *launch.Program {
	c := devicetest.NewCase(1)
	c.Output(c.Apply(graph.Mul, c.Floats(size), c.Scalar(tensor.F32, 0.5)))
	_, launches := planned(t, c, kernel.F32)
	return launches
}

func filled(value float64) [][]byte {
	return [][]byte{vector(tensor.F32, slices.Repeat([]float64{value}, size)).Data}
}

func open(t testing.TB, p *launch.Program, options cpu.Options) device.Stepper {
	d := must(cpu.Open(p, options))(t)
	t.Cleanup(func() { check(t, d.Close()) })
	return d
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func collect(t *testing.T, d device.Device, want float64) {
	t.Helper()
	if got := must(d.Collect())(t)[0]; !bytes.Equal(got, filled(want)[0]) {
		t.Errorf("the result starts with %v, want %v throughout", tensor.As[float32](got)[0], want)
	}
}

func TestTwoRunsMayWait(t *testing.T) {
	p := halving(t)
	d := open(t, p, cpu.Options{})
	check(t, d.Submit(0, graph.Count{}, filled(2)))
	check(t, d.Submit(0, graph.Count{}, filled(4)))
	if d.Submit(0, graph.Count{}, filled(0)) == nil {
		t.Error("a third run was let in")
	}
	collect(t, d, 1)
	visits := 0
	check(t, d.Step(0, graph.Count{}, filled(6), func(int, time.Duration) { visits++ }))
	collect(t, d, 2)
	collect(t, d, 3)
	if _, err := d.Collect(); err == nil || visits != len(p.Routines[0].Launches) {
		t.Errorf("collected a run that never was, or visited %d launches", visits)
	}
	if d.Submit(0, graph.Count{}, [][]byte{{1}}) == nil ||
		d.Peek(p.Arena, []byte{0}) == nil || d.Poke(-1, []byte{0}) == nil {
		t.Error("bytes of the wrong size or place were let through")
	}
}

func TestStepAllocatesNothing(t *testing.T) {
	p := halving(t)
	d, inputs := open(t, p, cpu.Options{}), filled(1)
	allocations := testing.AllocsPerRun(50, func() {
		check(t, d.Submit(0, graph.Count{}, inputs))
		_, err := d.Collect()
		check(t, err)
	})
	if allocations > 0 {
		t.Errorf("%v allocations in a step", allocations)
	}
}

// A variable, so that the test's division happens at run time.
var leastNormalFloat float32 = leastNormal

func TestOnlyKernelsFlushDenormals(t *testing.T) {
	p := halving(t)
	d := open(t, p, cpu.Options{Threads: 4})
	for range 20 {
		check(t, d.Submit(0, graph.Count{}, filled(leastNormal)))
		if leastNormalFloat/2 == 0 {
			t.Fatal("the caller still flushes denormals")
		}
		collect(t, d, 0)
		time.Sleep(2 * time.Millisecond) // the pool goes to sleep
	}
}

func TestObjectsSpareTheCompiler(t *testing.T) {
	p := halving(t)
	objects := must(cpu.Build(p))(t)
	damaged := slices.Clone(objects)
	damaged[len(damaged)/2]++
	works := func(objects []byte) {
		d := open(t, p, cpu.Options{Objects: objects})
		check(t, d.Submit(0, graph.Count{}, filled(8)))
		collect(t, d, 4)
	}
	works(damaged)

	t.Setenv("CC", "")
	t.Setenv("PATH", t.TempDir())
	works(objects)
	refused := func(why string, objects []byte) {
		var missing *cpu.NoCompilerError
		if _, err := cpu.Open(p, cpu.Options{Objects: objects}); !errors.As(err, &missing) {
			t.Errorf("objects that are %s: error %v", why, err)
		}
	}
	refused("damaged", damaged)
	refused("cut short", objects[:20])
	t.Setenv("TC_CFLAGS", "-DANOTHER_MACHINE")
	refused("for another machine", objects)
}

func TestErrorsNameTheirCause(t *testing.T) {
	p := halving(t)
	fails := func(p *launch.Program, options cpu.Options, want string) {
		t.Helper()
		if _, err := cpu.Open(p, options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v, want one about %q", err, want)
		}
	}
	fails(p, cpu.Options{Threads: -1}, "threads")
	huge := *p
	huge.Arena = 1 << 60
	fails(&huge, cpu.Options{}, "refused an arena")
	t.Setenv("TC_CFLAGS", "-fno-such-flag")
	fails(p, cpu.Options{}, "the C compiler failed")
	t.Setenv("CC", "no-such-compiler -O1")
	fails(p, cpu.Options{}, `$CC names "no-such-compiler"`)
}

func TestOffsetsPassFourGiB(t *testing.T) {
	const far = 1<<32 + 64
	spread := &kernel.Kernel{
		Operands: []kernel.Operand{{DType: tensor.U8, High: 40}, {DType: tensor.U8, Written: true, High: far + 20}},
		Loop: &kernel.Loop{Axes: []kernel.Axis{{Size: 2}, {Size: 20}}, Body: []kernel.Instr{
			{Op: kernel.Load, DType: tensor.U8, View: kernel.View{Operand: 0, Strides: []int{20, 1}}},
			{
				Op: kernel.Store, DType: tensor.U8, Args: []int{0},
				View: kernel.View{Operand: 1, Strides: []int{far, 1}},
			},
		}},
	}
	const text = "the first twenty....and the last twenty."
	d := open(t, &launch.Program{
		Arena:     far + 1024,
		Kernels:   []*kernel.Kernel{spread},
		Constants: []launch.Constant{{Offset: far + 512, Data: text}},
		Routines: []launch.Routine{{
			Counters: launch.Slot{Bytes: 16},
			Launches: []launch.Launch{{Operands: []int{far + 512, 64}}},
		}},
	}, cpu.Options{})
	check(t, d.Submit(0, graph.Count{}, nil))
	got := make([]byte, 40)
	check(t, errors.Join(d.Peek(64, got[:20]), d.Peek(64+far, got[20:])))
	if string(got) != text {
		t.Errorf("got %q", got)
	}
}
