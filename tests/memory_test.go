package tests

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"
)

const mib = 1 << 20

type moment struct {
	Phase  string
	Launch int
	Line   int
}

type overhead struct{ Bytes int }

// A memoryPlan is what the tests read of `tc plan --memory --json`.
type memoryPlan struct {
	Arena      int            `json:"arena_bytes"`
	Live       int            `json:"live_bytes"`
	Unbudgeted int            `json:"unbudgeted_bytes"`
	ByKind     map[string]int `json:"by_kind"`
	ByLine     []struct {
		File        string
		Line, Bytes int
	} `json:"by_line"`
	Outside      []overhead `json:"outside_arena"`
	ComputedOnce []struct {
		Path  string
		Times int
	} `json:"computed_once"`
	Phases []struct {
		Minimize int
		Phase    string
	}
	Why []struct {
		Kind, Name, Type string
		Tensors          int
		Made, Freed      moment
	}
	Budget    int `json:"budget_bytes"`
	Offloaded int `json:"offloaded_bytes"`
	Moved     int `json:"moved_bytes"`
	Written   int `json:"written_bytes"`
	Flows     []struct {
		Bytes   int
		Read    int `json:"read_bytes"`
		Written int `json:"written_bytes"`
	} `json:"offloaded_by_line"`
	Fit       struct{ Value int }
	Tradeoff  []memoryPlan
	Recompute float64
	FLOPs     float64
	Launches  int
}

// planOf plans a program for the CPU. It also checks that every byte is attributed to a kind and to a user's line.
func planOf(t *testing.T, file string, flags ...string) (p memoryPlan) {
	t.Helper()
	args := append([]string{"plan", "--memory", "--json", "--target", "cpu", file}, flags...)
	output, err := command(args...).Output()
	if err == nil {
		err = json.Unmarshal(output, &p)
	}
	if err != nil {
		t.Fatalf("planning %s %v: %v", file, flags, err)
	}
	kinds, lines := 0, 0
	for _, bytes := range p.ByKind {
		kinds += bytes
	}
	for i, line := range p.ByLine {
		lines += line.Bytes
		outOfOrder := i > 0 && line.Bytes > p.ByLine[i-1].Bytes
		if filepath.Dir(line.File) != filepath.Dir(file) || line.Line < 1 || outOfOrder {
			t.Errorf("by_line has %+v at %d", line, i)
		}
	}
	if kinds != p.Arena || lines != p.Live || len(p.ByKind) != 8 {
		t.Errorf("%v add up to %d of an arena of %d, and the lines to %d of %d live",
			p.ByKind, kinds, p.Arena, lines, p.Live)
	}
	return p
}

// settings turns "a=1 b=2" into --set flags.
func settings(words string) (flags []string) {
	for word := range strings.FieldsSeq(words) {
		flags = append(flags, "--set", word)
	}
	return flags
}

func workload(name string) string { return filepath.Join("..", "bench", "workloads", name+".tl") }

func TestWorkloadsMeetTheirMemoryTargets(t *testing.T) {
	slow(t)
	for _, w := range []struct {
		file, set    string
		plain, least int // MiB
	}{
		{"mlp", "", 31, 30},
		{"gpt", "layers=4 width=128 heads=4 vocab=256 context=64 batch=12", 31, 16},
		{"gpt", "batch=2 context=256", 1850, 1700},
		{"gpt", "", 3400, 2000},
		{"dual_encoder", "", 290, 100},
		{"resnet18", "", 350, 200},
		{"recurrence", "", 95, 5},
		{"long_lstm", "", 620, 26},
		{"attention_decoder", "", 335, 85},
	} {
		t.Run(w.file, func(t *testing.T) {
			t.Parallel()
			p := planOf(t, workload(w.file), settings(w.set)...)
			if p.Arena > w.plain*mib || p.ByKind["padding"] > p.Arena/50 {
				t.Errorf("an arena of %d with %d of padding, want at most %d MiB and 2%%",
					p.Arena, p.ByKind["padding"], w.plain)
			}
			if p := planOf(t, workload(w.file), append(settings(w.set), "--budget", "min")...); p.Arena > w.least*mib {
				t.Errorf("the least arena is %d, want at most %d MiB", p.Arena, w.least)
			}
		})
	}
}

func TestGPTRecomputesLittleAndNeverMoreWithMoreMemory(t *testing.T) {
	slow(t)
	t.Parallel()
	p := planOf(t, workload("gpt"), "--budget", "2200MiB", "--tradeoff")
	whole := p.Tradeoff[len(p.Tradeoff)-1]
	if p.Arena > 2200*mib || p.FLOPs > 1.15*whole.FLOPs || whole.Arena != p.Unbudgeted {
		t.Errorf("%g FLOPs in %d bytes, against %g in %d", p.FLOPs, p.Arena, whole.FLOPs, whole.Arena)
	}
	for i, row := range p.Tradeoff[1:] {
		if before := p.Tradeoff[i]; row.Arena <= before.Arena || row.Recompute > before.Recompute {
			t.Errorf("%d bytes at %v come after %d at %v", row.Arena, row.Recompute, before.Arena, before.Recompute)
		}
	}
}

func TestBF16ShrinksActivations(t *testing.T) {
	t.Parallel()
	wide := planOf(t, workload("gpt")).ByKind["activations"]
	narrow := planOf(t, workload("gpt"), "--precision", "bf16").ByKind["activations"]
	if narrow > wide*7/10 {
		t.Errorf("%d bytes in bf16, and %d in f32", narrow, wide)
	}
}

func TestALongRecurrenceFitsInEightMiB(t *testing.T) {
	long(t)
	if p := planOf(t, workload("recurrence"), "--set", "length=4096", "--budget", "8MiB"); p.Arena > 8*mib {
		t.Errorf("an arena of %d", p.Arena)
	}
}

func TestAGraphNetworkFitsInTwoGiB(t *testing.T) {
	t.Parallel()
	if p := planOf(t, workload("graph_network")); p.Arena > 2048*mib {
		t.Errorf("an arena of %d", p.Arena)
	}
}

func TestALongScanTrainsInASmallProcess(t *testing.T) {
	long(t)
	out := t.TempDir()
	tc(t, "run", workload("long_lstm"), "--target", "cpu", "--budget", "40MiB", "--steps", "3", "--out", out)
	if s := readSummary(t, out); s.Arena > 40*mib || s.PeakRSS > 140*mib {
		t.Errorf("an arena of %d, in a process of %d", s.Arena, s.PeakRSS)
	}
}
