package cuda

import (
	"errors"
	"testing"

	"tc/codegen/cu"
	"tc/compiler"
	planning "tc/internal/driver/build"
	"tc/internal/ir/graph"
	"tc/internal/ir/launch"
	"tc/internal/runtime/offload"
	"tc/tests/standin/standintest"
)

const offloadedProgram = `state a = zeros(65536)
state b = zeros(65536)
state c = zeros(65536)
state count = 0.0
train fit(steps = 1) {
    set count += 1
    set a = sin(a) + count
    set b = sin(b) + sum(a)
    set c = sin(c) + sum(b)
}
`

// withSecondSpace plans offloadedProgram for the least arena, and returns the number of its step's routine.
func withSecondSpace(t *testing.T) (p *launch.Program, step int) {
	readFile := func(string) ([]byte, error) { return []byte(offloadedProgram), nil }
	program, _, err := compiler.Load("model.tl", compiler.Source{ReadFile: readFile}, nil)
	if err != nil {
		t.Fatal(err)
	}
	plan, err := planning.New(program, planning.Options{
		Target: *cu.Target(cu.DefaultArch), Budget: planning.Least,
		Offload: planning.Offload{Enabled: true, Bandwidth: 1e9},
	})
	if err != nil {
		t.Fatal(err)
	}
	for i, r := range program.Routines() {
		if r.Block != nil {
			step = i
		}
	}
	return plan.Launch, step
}

// After a failed transfer the variables are not those of any step, so none may be read and saved: not even one that
// never leaves the arena.
func TestReadReturnsAFailedTransfer(t *testing.T) {
	standintest.Alone(t, "", nil, func() {
		p, step := withSecondSpace(t)
		d, err := Open(p, Options{Offload: t.TempDir()})
		if err != nil {
			t.Fatal(err)
		}
		run := func() error {
			if err := d.Submit(step, graph.Count{}, nil); err != nil {
				return err
			}
			_, err := d.Collect()
			return err
		}
		if err := errors.Join(run(), d.Read(0, 0, make([]byte, 4))); err != nil {
			t.Fatal(err)
		}

		// For one step the file is too short, which fails a fetch. Afterwards only that transfer tells.
		whole := d.file
		if d.file, err = offload.Create(t.TempDir(), 1); err != nil {
			t.Fatal(err)
		}
		failure, failed := errors.AsType[*offload.Error](run())
		if !failed {
			t.Fatal("the step did not fail in a transfer")
		}
		d.mover.Close() // waits for the transfers that still use the short file
		if err := d.file.Close(); err != nil {
			t.Fatal(err)
		}
		d.file = whole
		for i, v := range p.Vars {
			if err := d.Read(i, 0, make([]byte, v.Bytes)); !errors.Is(err, failure) {
				t.Errorf("reading %s gives %v, want %v", v.Name, err, failure)
			}
		}
		if err := d.Close(); err != nil {
			t.Error(err)
		}
	})
}
