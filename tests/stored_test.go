package tests

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
)

// Each format is here: frozen int8, nf4 and bf16, trained bf16, and moments in 8 bits, of which one has a short last
// block. `reference` shares the frozen ones.
const everyFormat = `
import nn
import optim

model Net {
    embed = nn.Embedding(50, 64)
    first = nn.LoRALinear(64, 128, rank = 4)
    second = nn.Linear(128, 128)
    third = nn.Linear(128, 70)
    head = nn.Linear(70, 61)
    store(embed, "bf16")
    store(first.weight, "nf4")
    store(third, "int8")
    store([second, head], "bf16")

    fn forward(x) {
        return head(gelu(third(dropout(tanh(second(relu(first(embed(x))))), 0.1))))
    }
}

net = Net()
reference = copy(net)
opt = optim.AdamW([net.second, net.head, net.first.lora_A, net.first.lora_B], lr = 0.01, bits = 8)

train fit(steps = 6) {
    input x: i32[24]
    minimize(cross_entropy(net(x), x) + mse_loss(net(x), reference(x)), opt)
}
`

var trainedFiles = []string{"weights.safetensors", "metrics.jsonl"}

func TestStoredFormatsKeepTheirBits(t *testing.T) {
	slow(t)
	storedFormatsKeepTheirBits(t, "cpu")
}

func TestShardingStoredFormats(t *testing.T) {
	slow(t)
	shardingChangesNoBit(t, "cpu")
}

func TestStoredFormatsOnCUDA(t *testing.T) {
	if os.Getenv("STANDIN") == "" && os.Getenv("TC_TEST_GPUS") != "3" {
		t.Skip("run it under tests/standin/with, or with three GPUs and TC_TEST_GPUS=3")
	}
	storedFormatsKeepTheirBits(t, "cuda")
	shardingChangesNoBit(t, "cuda")
}

func storedFormatsKeepTheirBits(t *testing.T, target string) {
	dir := t.TempDir()
	model := write(t, filepath.Join(dir, "model.tl"), everyFormat)
	args := func(out string, steps int, flags ...string) []string {
		return append([]string{"run", model, "--target", target, "--out", out, "--steps", strconv.Itoa(steps)},
			flags...)
	}
	killed, alone := filepath.Join(dir, "killed"), filepath.Join(dir, "alone")
	run := start(t, args(killed, endless, "--save-every=2", "--threads=1")...)
	run.awaitGrowth(t, killed, 400)
	run.stop(os.Kill)
	steps := bytes.Count(read(t, killed, "metrics.jsonl"), []byte("\n")) + 4
	tc(t, args(killed, steps, "--resume", "--threads=3", "--budget=min")...)
	tc(t, args(alone, steps)...)
	requireSameFiles(t, killed, alone, trainedFiles...)

	// What was saved loads back as it was.
	again := filepath.Join(dir, "again")
	tc(t, args(again, 0, "--seed=9", "--weights", filepath.Join(alone, "weights.safetensors"))...)
	requireSameFiles(t, again, alone, "weights.safetensors")
}

func shardingChangesNoBit(t *testing.T, target string) {
	dir := t.TempDir()
	model := write(t, filepath.Join(dir, "model.tl"), everyFormat)
	whole, sharded := filepath.Join(dir, "whole"), filepath.Join(dir, "sharded")
	args := []string{model, "--target", target}
	onRanks(t, 2, whole, args...)
	onRanks(t, 2, sharded, slices.Concat(args, []string{"--shard", "--steps=3"})...)
	onRanks(t, 2, sharded, slices.Concat(args, []string{"--shard", "--resume"})...)
	requireSameFiles(t, whole, sharded, trainedFiles...)

	optimizer := func(flags ...string) int { return planOf(t, model, flags...).ByKind["optimizer"] }
	// The moments with a short block stay whole.
	if all, half := optimizer("--ranks=2"), optimizer("--ranks=2", "--shard"); half > all*6/10 {
		t.Errorf("a rank has %d bytes of an optimizer's %d", half, all)
	}
}

func TestShardingKeepsTheBitsOfAnOptimizersSums(t *testing.T) {
	slow(t)
	dir := t.TempDir()
	model := write(t, filepath.Join(dir, "model.tl"), `
import optim
param a = randn(67, 63)
param b = randn(63, 4)
opt = [optim.Muon(a, ns_steps = 1), optim.Adafactor(b)]
train fit(steps = 4) { minimize(sum(tanh(0.1 * randn(8, 67) @ a @ b / 8)), opt) }`)
	whole, sharded := filepath.Join(dir, "whole"), filepath.Join(dir, "sharded")
	onRanks(t, 2, whole, model, "--target=cpu")
	onRanks(t, 2, sharded, model, "--target=cpu", "--shard")
	requireSameFiles(t, whole, sharded, trainedFiles...)
}

func TestLlamaFitsAConsumerCard(t *testing.T) {
	for set, gib := range map[string]float64{
		"frozen=bf16":                16.2,
		"frozen=nf4":                 6.8,
		"rank=0 trained=bf16 bits=8": 34,
		"frozen=nf4 rank=32 batch=1 context=100000": 22,
	} {
		t.Run(set, func(t *testing.T) {
			if set != "frozen=nf4" {
				long(t)
			}
			t.Parallel()
			flags := append(settings(set), "--target=cuda", "--arch=sm_89", "--precision=bf16", "--budget=min")
			if p := planOf(t, workload("llama"), flags...); float64(p.Arena) > gib*(1<<30) {
				t.Errorf("the least arena is %d bytes, want at most %v GiB", p.Arena, gib)
			}
		})
	}
}

func TestAStoredWeightIsNeverWholeInF32(t *testing.T) {
	model := write(t, filepath.Join(t.TempDir(), "model.tl"), `
const format = "nf4"
const columns = 1024
param w = 0.02 * randn(1001, columns) + (arange(1001)[:, none] if columns == 1024 else 0)
store(w, format)
eval look {
    input x: f32[8, columns]
    report(y = sum(x @ w.T))
}`)
	for _, set := range []string{"", "columns=1001", "format=int8", "format=bf16"} {
		for _, precision := range []string{"--precision=f32", "--precision=bf16"} {
			p := planOf(t, model, append(settings(set), precision)...)
			if stored := p.ByKind["parameters"]; stored > 1001*1024*2 || p.Arena > stored+200_000 {
				t.Errorf("%s %s: an arena of %d for a weight of %d", set, precision, p.Arena, stored)
			}
		}
	}
}
