package tests

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

// lengthsProgram gives the same results whatever its rows are padded to.
const lengthsProgram = `import nn
import optim
import data

const lengths = [4, 8, 16]
const accumulate = 1
const shuffle = false

table, head = nn.Embedding(128, 6), nn.Linear(6, 2)
opt = optim.AdamW([table, head], lr = 0.05)
rows = data.texts("rows.csv", "text", "label", holdout = 0.25, shuffle = shuffle, lengths = lengths)

fn net(x, mask) { return head(tanh(sum(table(x) * mask[..., none], dim = 1))) }

train fit(data = rows.train, steps = 8, accumulate = accumulate) {
    input x: i32[2, 16]
    input mask: f32[2, 16]
    input y: i32[2]
    minimize(cross_entropy(net(x, mask), y), opt)
}

eval test(data = rows.holdout) {
    input x: i32[2, 16]
    input mask: f32[2, 16]
    output(logits = net(x, mask))
}
`

func lengthsFolder(t *testing.T) (model string) {
	folder, rows := t.TempDir(), "text,label\n"
	for i := range 28 {
		rows += fmt.Sprintf("%s,%d\n", "abcdefghijklmnopqrstuvwxyz"[i%7:][:1+i*3/2%13], i%2)
	}
	write(t, filepath.Join(folder, "rows.csv"), rows)
	return write(t, filepath.Join(folder, "model.tl"), lengthsProgram)
}

func TestLengthsChangeOnlyTheWork(t *testing.T) {
	slow(t)
	t.Parallel()
	model := lengthsFolder(t)
	run := func(flags ...string) (out, printed string) {
		out = t.TempDir()
		output, err := command(append([]string{"run", model, "--out", out, "--set=accumulate=2"}, flags...)...).
			CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return out, string(output)
	}
	whole, _ := run("--target=interp", "--set=lengths=[16]")
	grouped, profile := run("--target=cpu", "--profile")
	requireAlike(t, grouped, whole, "weights.safetensors", "test.safetensors")
	for _, variant := range []string{"\nfit: ", "\nfit at length 4: ", "\nfit at length 8: ", "\ntest at length "} {
		if !strings.Contains(profile, variant) {
			t.Errorf("%q never ran", variant)
		}
	}
	planned := planOf(t, model, "--set=accumulate=2")
	if one := planOf(t, model, "--set=accumulate=2", "--set=lengths=[16]"); planned.Arena != one.Arena ||
		planned.Arena != readSummary(t, grouped).Arena {
		t.Errorf("planned %d bytes, %d for one length, and ran in %d",
			planned.Arena, one.Arena, readSummary(t, grouped).Arena)
	}

	shuffled, _ := run("--target=cpu", "--set=shuffle=true")
	resumed, _ := run("--target=cpu", "--set=shuffle=true", "--steps=3")
	run("--target=cpu", "--set=shuffle=true", "--out", resumed, "--resume", "--budget=min")
	requireSameFiles(t, resumed, shuffled, "weights.safetensors", "metrics.jsonl", "test.safetensors")
}

func TestRanksAgreeOnALength(t *testing.T) {
	long(t)
	model, alone, together := lengthsFolder(t), t.TempDir(), t.TempDir()
	tc(t, "run", model, "--out", alone, "--target=interp", "--set=shuffle=true", "--set=accumulate=4")
	onRanks(t, 2, together, model, "--target=cpu", "--set=shuffle=true", "--set=accumulate=2", "--shard")
	requireAlike(t, together, alone, "weights.safetensors", "test.safetensors")
}
