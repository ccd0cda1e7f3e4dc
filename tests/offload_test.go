package tests

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestOffloadingMeetsItsTargets(t *testing.T) {
	slow(t)
	const gib = 1 << 30
	for _, w := range []struct {
		set    string
		budget int
		extra  float64
	}{
		{"frozen=bf16", 3 * gib, 0.6},
		{"rank=0 trained=bf16 bits=8 clip=1", 8 * gib, 0.4},
		{"frozen=nf4 rank=32 batch=1 context=160000", 22 * gib, 0.45},
	} {
		t.Run(w.set, func(t *testing.T) {
			if w.budget > 3*gib {
				long(t)
			}
			t.Parallel()
			flags := append(settings(w.set), "--target=cuda", "--arch=sm_89", "--precision=bf16")
			whole := planOf(t, workload("llama"), flags...)
			p := planOf(t, workload("llama"), append(flags, "--offload=host", fmt.Sprint("--budget=", w.budget))...)
			if p.Arena > w.budget || p.FLOPs > (1+w.extra)*whole.FLOPs {
				t.Errorf("%g FLOPs in %d bytes, against %g", p.FLOPs, p.Arena, whole.FLOPs)
			}
		})
	}
}

// A tied table is the hard case: its update must come in tiles that are each one piece of memory.
func TestAStepWritesWhatItChangesOnce(t *testing.T) {
	t.Parallel()
	flags := append(settings("batch=2 context=256"), "--offload", t.TempDir(), "--budget=512MiB")
	p := planOf(t, workload("gpt"), flags...)
	held, moved := 0, 0
	for _, flow := range p.Flows {
		held, moved = held+flow.Bytes, moved+flow.Read+flow.Written
	}
	if moved != p.Moved || held > p.Offloaded || held < p.Offloaded-p.Offloaded/50 {
		t.Errorf("the lines hold %d of %d and move %d of %d", held, p.Offloaded, moved, p.Moved)
	}
	if p.Arena > 512*mib || p.Written > p.Offloaded+p.Offloaded/10 {
		t.Errorf("an arena of %d, and a step writes %d to a space of %d", p.Arena, p.Written, p.Offloaded)
	}
}

// With clipping, all updates come at the end, and the search is free to shuffle their tiles.
const clippedProgram = `import nn
import optim

model Layer {
    param w = randn(1024, 40000)
    fn forward(x) { return x @ w @ w.T }
}
net = nn.Sequential([Layer() for i in range(4)])
opt = optim.AdamW(net, bits = 8)

train fit {
    input x: f32[32, 1024]
    minimize(mean(net(x)), opt, clip_norm = 1.0)
}
`

func TestTheTilesOfAnUpdateStayTogether(t *testing.T) {
	t.Parallel()
	model := write(t, filepath.Join(t.TempDir(), "model.tl"), clippedProgram)
	p := planOf(t, model, "--offload=away", "--budget=507MiB")
	if p.Written > p.Offloaded+p.Offloaded/10 {
		t.Errorf("a step writes %d to a space of %d", p.Written, p.Offloaded)
	}
}

func TestEachRowOfAnOffloadedTradeoffCanBeAskedFor(t *testing.T) {
	slow(t)
	t.Parallel()
	model := write(t, filepath.Join(t.TempDir(), "model.tl"), clippedProgram)
	for _, row := range planOf(t, model, "--offload=away", "--tradeoff").Tradeoff[1:] {
		p := planOf(t, model, "--offload=away", fmt.Sprint("--budget=", row.Budget))
		if p.Arena != row.Arena || p.Recompute != row.Recompute || p.Moved != row.Moved {
			t.Errorf("the row for %d has %d bytes at %g, and its plan %d at %g",
				row.Budget, row.Arena, row.Recompute, p.Arena, p.Recompute)
		}
	}
}

func TestOffloadingSurvivesAKill(t *testing.T) {
	slow(t)
	t.Parallel()
	args, out, dir := newProject(t), filepath.Join(t.TempDir(), "killed"), t.TempDir()
	flags := []string{"--set=width=300", "--offload", dir, "--budget=min"}
	tc(t, args(out, 2, flags...)...)
	var planned, ran summary
	printed, err := command(append([]string{"plan", args(out, 0)[1], "--json", "--target=cpu"}, flags...)...).Output()
	if ran = readSummary(t, out); err != nil || json.Unmarshal(printed, &planned) != nil || ran.Offloaded == 0 ||
		planned.Arena != ran.Arena || planned.Offloaded != ran.Offloaded {
		t.Errorf("planned %+v (%v), and ran %+v", planned, err, ran)
	}
	before := size(out, "metrics.jsonl")
	run := start(t, args(out, endless, append(flags, "--resume", "--save-every=3")...)...)
	run.awaitGrowth(t, out, before)
	run.stop(os.Kill)
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
	finishAndCompare(t, args, out, "--set=width=300")
}
