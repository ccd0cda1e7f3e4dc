package cuda

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tc/codegen/cu"
	"tc/internal/ir/graph"
	"tc/internal/ir/kernel"
	"tc/tests/standin/standintest"
)

const faultProgram = `state total = zeros(4096)
train fit(steps = 1) {
    input x: f32[4096]
    set total = total + x
    report(spread = logsumexp(x))
}
`

// runSpoiled runs a step of a small program, after spoil has changed the source of each generated kernel.
func runSpoiled(t *testing.T, spoil func(source string) string) error {
	path := filepath.Join(t.TempDir(), "model.tl")
	if err := os.WriteFile(path, []byte(faultProgram), 0o666); err != nil {
		t.Fatal(err)
	}
	p, codes := planned(t, path, cu.DefaultArch, kernel.F32)
	spoiled := slices.Clone(codes)
	for i := range spoiled {
		spoiled[i].Source = spoil(codes[i].Source)
	}
	cubins, err := build(p, spoiled, cu.DefaultArch, cu.DefaultArch, nil)
	if err != nil {
		t.Fatal(err)
	}
	named := map[string][]byte{}
	for i, code := range codes {
		named[cubinName(code, cu.DefaultArch)] = cubins[i]
	}
	built, _ := json.Marshal(named)
	d, err := Open(p, Options{Cubins: built})
	if err != nil {
		t.Fatal(err)
	}
	for g, routine := range p.Routines {
		var inputs [][]byte
		for _, slot := range routine.Inputs {
			inputs = append(inputs, make([]byte, slot.Bytes))
		}
		if err := d.Submit(g, graph.Count{}, inputs); err != nil {
			return err
		}
		if _, err := d.Collect(); err != nil {
			return err
		}
	}
	return d.Close()
}

func TestSpoiledKernelsAreCaught(t *testing.T) {
	withoutBarriers := strings.NewReplacer("__syncthreads();", "").Replace
	// The operand shrinks by an element, so the kernel's last store is past it.
	withShortOperand := strings.NewReplacer("writes bytes [0, 16384)", "writes bytes [0, 16380)").Replace
	for name, c := range map[string]struct {
		spoil             func(string) string
		blocking          string
		standInSays, want string
	}{
		"sound":           {strings.Clone, "0", "", ""},
		"removed_barrier": {withoutBarriers, "0", "a race in shared memory", "run again with CUDA_LAUNCH_BLOCKING=1"},
		"source_line":     {withoutBarriers, "1", "a race in shared memory", "model.tl:5:"},
		"past_an_operand": {
			withShortOperand, "0", "outside the operands that it may write", "an illegal memory access",
		},
	} {
		t.Run(name, func(t *testing.T) {
			standintest.Alone(t, c.standInSays, []string{blockingVariable + "=" + c.blocking}, func() {
				err := runSpoiled(t, c.spoil)
				if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
					t.Errorf("got %v, want %q", err, c.want)
				}
			})
		})
	}
}
