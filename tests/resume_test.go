package tests

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// The program has all that a resume must bring back: shuffling, dropout, accumulation, an
// optimizer's state, a schedule, class names, and a state that an evaluation changes.
const resumable = `
import nn
import optim
import data

const width = 24

net = nn.Sequential([nn.Linear(3, width), nn.Linear(width, 3)])
opt = optim.AdamW(net, lr = 0.01 / sqrt(step + 1))
state evaluations = zeros(1)
rows = data.csv("rows.csv", target = "kind", holdout = 0.2)

train fit(data = rows.train, accumulate = 2) {
    input x: f32[8, 3]
    input y: i32[8]
    minimize(cross_entropy(net(dropout(x, 0.2) + evaluations / 1000), y), opt)
}

eval validate(data = rows.holdout, every = 7) {
    input x: f32[8, 3]
    input y: i32[8]
    set evaluations += 1
    report(loss = cross_entropy(net(x), y))
    output(logits = net(x))
}
`

var runFiles = []string{"weights.safetensors", "metrics.jsonl", "validate.safetensors", "classes.json"}

// newProject writes the program and its data. It returns a function that gives the arguments to run it into a folder.
func newProject(t *testing.T) func(out string, steps int, flags ...string) []string {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	table := "a,b,c,kind\n"
	for range 103 {
		kind := random.IntN(3)
		a, b, c := random.NormFloat64()+float64(kind), random.NormFloat64(), random.NormFloat64()
		table += fmt.Sprintf("%.3f,%.3f,%.3f,%s\n", a, b, c, []string{"ash", "elm", "oak"}[kind])
	}
	write(t, filepath.Join(dir, "rows.csv"), table)
	model := write(t, filepath.Join(dir, "model.tl"), resumable)
	return func(out string, steps int, flags ...string) []string {
		return append([]string{
			"run", model, "--target=cpu", "--threads=1", "--seed=5", "--out", out, "--steps", strconv.Itoa(steps),
		}, flags...)
	}
}

// A background run is killed when its test ends.
type background struct {
	*exec.Cmd
	output bytes.Buffer
	ended  chan struct{}
}

func start(t *testing.T, args ...string) *background {
	t.Helper()
	b := &background{Cmd: command(args...), ended: make(chan struct{})}
	b.Stdout, b.Stderr = &b.output, &b.output
	if err := b.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = b.Wait()
		close(b.ended)
	}()
	t.Cleanup(func() { b.stop(os.Kill) })
	return b
}

// stop returns the exit code, which is -1 if the signal itself ended the process.
func (b *background) stop(signal os.Signal) int {
	_ = b.Process.Signal(signal)
	<-b.ended
	return b.ProcessState.ExitCode()
}

// awaitGrowth waits until a run's metrics are longer than they were.
func (b *background) awaitGrowth(t *testing.T, out string, before int64) {
	t.Helper()
	for size(out, "metrics.jsonl") <= before {
		select {
		case <-b.ended:
			t.Fatalf("the run ended by itself:\n%s", &b.output)
		case <-time.After(200 * time.Microsecond):
		}
	}
}

func size(path ...string) int64 {
	info, err := os.Stat(filepath.Join(path...))
	if err != nil {
		return 0
	}
	return info.Size()
}

// endless is more steps than a test will wait for.
const endless = 1 << 30

// finishAndCompare resumes a run for a few more steps, and compares it with one that was left alone.
func finishAndCompare(t *testing.T, args func(string, int, ...string) []string, out string, flags ...string) {
	t.Helper()
	steps := bytes.Count(read(t, out, "metrics.jsonl"), []byte(`"fit"`)) + 10
	tc(t, args(out, steps, append(flags, "--resume", "--threads=2", "--budget=min")...)...)
	alone := filepath.Join(t.TempDir(), "alone")
	tc(t, args(alone, steps, flags...)...)
	requireSameFiles(t, out, alone, runFiles...)
}

// Saving takes most of this run's time, so most kills happen during a save.
func TestKilledAtRandom(t *testing.T) {
	t.Parallel()
	args, out, random := newProject(t), filepath.Join(t.TempDir(), "killed"), rand.New(rand.NewPCG(3, 4))
	for kill := range 20 {
		before := size(out, "metrics.jsonl")
		run := start(t, args(out, endless, "--resume", "--save-every=3")...)
		if kill%4 != 3 { // every fourth kill happens during start-up
			run.awaitGrowth(t, out, before)
		}
		time.Sleep(time.Duration(random.Int64N(int64(40 * time.Millisecond))))
		if code := run.stop(os.Kill); code != -1 {
			t.Fatalf("the run ended by itself with %d:\n%s", code, &run.output)
		}
	}
	finishAndCompare(t, args, out)
}

func TestStoppedBySignal(t *testing.T) {
	t.Parallel()
	args, out := newProject(t), filepath.Join(t.TempDir(), "stopped")
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		before := size(out, "metrics.jsonl")
		run := start(t, args(out, endless, "--resume")...)
		run.awaitGrowth(t, out, before)

		second, err := command(args(out, 1, "--overwrite")...).CombinedOutput()
		if err == nil || !bytes.Contains(second, []byte("another run is using")) {
			t.Errorf("a second run in the same folder: %v\n%s", err, second)
		}
		if code := run.stop(signal); code != 128+int(signal) {
			t.Fatalf("%v gave the exit code %d:\n%s", signal, code, &run.output)
		}
		steps := bytes.Count(read(t, out, "metrics.jsonl"), []byte(`"fit"`))
		if want := fmt.Sprintf("saved the state after step %d;", steps); !strings.Contains(run.output.String(), want) {
			t.Errorf("the run did not say %q:\n%s", want, &run.output)
		}
	}
	finishAndCompare(t, args, out)
}

// A limit on file size simulates a full disk: a write fails part of the way through.
func TestFullDisk(t *testing.T) {
	t.Parallel()
	const wide = "--set=width=30000"
	args, out := newProject(t), filepath.Join(t.TempDir(), "full")
	tc(t, args(out, 2, wide)...)
	state := read(t, out, "resume-state.safetensors")

	underLimit := []string{"-c", `ulimit -f 1000 && exec "$@"`, "sh", binary}
	limited := exec.Command("sh", append(underLimit, args(out, 4, wide, "--resume")...)...)
	output, _ := limited.CombinedOutput()
	for _, want := range []string{
		"cannot write " + filepath.Join(out, "resume-state.safetensors"),
		"the state saved after step 2 is kept",
	} {
		if limited.ProcessState.ExitCode() != 1 || !bytes.Contains(output, []byte(want)) {
			t.Fatalf("%v, and want 1 with %q:\n%s", limited.ProcessState, want, output)
		}
	}
	if !bytes.Equal(state, read(t, out, "resume-state.safetensors")) {
		t.Error("the saved state has changed")
	}
	if drafts, _ := filepath.Glob(filepath.Join(out, "*.part")); len(drafts) > 0 {
		t.Errorf("%s still takes room", drafts)
	}
	finishAndCompare(t, args, out, wide)
}

func TestMemoryIsFlat(t *testing.T) {
	long(t)
	args, peaks := newProject(t), map[int]int{}
	for _, steps := range []int{2_000, 20_000} {
		out := filepath.Join(t.TempDir(), "out")
		tc(t, args(out, steps)...)
		s := readSummary(t, out)
		peaks[steps] = s.PeakRSS
		if s.Steps != steps || s.PeakRSS > s.Arena+100<<20 {
			t.Errorf("after %d steps: %+v", steps, s)
		}
	}
	if peaks[20_000] > peaks[2_000]+3<<20 {
		t.Errorf("peak memory by steps: %v", peaks)
	}
}

// say runs a command that must end with an exit code, and say something.
func say(t *testing.T, code int, want string, args ...string) {
	t.Helper()
	run := command(args...)
	if output, _ := run.CombinedOutput(); run.ProcessState.ExitCode() != code || !bytes.Contains(output, []byte(want)) {
		t.Fatalf("%v, and want %d with %q:\n%s", run.ProcessState, code, want, output)
	}
}

func TestDamagedStateIsRefused(t *testing.T) {
	t.Parallel()
	args, out := newProject(t), filepath.Join(t.TempDir(), "damaged")
	tc(t, args(out, 3)...)
	path := filepath.Join(out, "resume-state.safetensors")
	whole := string(read(t, path))
	for damaged, want := range map[string]string{
		whole[:len(whole)-200] + strings.Repeat("\x00", 200):    "does not match its checksum",
		strings.Replace(whole, `step\":3`, `step\":2`, 1):       "its header does not match",
		strings.Replace(whole, `version\":3`, `version\":1`, 1): "its header does not match",
	} {
		write(t, path, damaged)
		say(t, 1, want, args(out, 6, "--resume")...)
	}
}

func TestResumeKeepsItsPrecision(t *testing.T) {
	t.Parallel()
	args, out, alone := newProject(t), filepath.Join(t.TempDir(), "parts"), filepath.Join(t.TempDir(), "alone")
	tc(t, args(alone, 6, "--precision=bf16")...)
	tc(t, args(out, 3, "--precision=bf16")...)
	say(t, 0, "in bf16", args(out, 6, "--resume")...)
	requireSameFiles(t, out, alone, runFiles...)
	say(t, 0, "warning: the precision was bf16, and is now f32", args(out, 7, "--resume", "--precision=f32")...)
}

func TestResumeWarnsOfChanges(t *testing.T) {
	t.Parallel()
	args, out := newProject(t), filepath.Join(t.TempDir(), "changed")
	tc(t, args(out, 2)...)
	model := args(out, 0)[1]
	write(t, model, strings.Replace(resumable, "0.2) +", "0.3) +", 1))
	say(t, 0, "warning: the program has changed", args(out, 3, "--resume")...)
	rows := filepath.Join(filepath.Dir(model), "rows.csv")
	write(t, rows, strings.Replace(string(read(t, rows)), "ash", "elm", 1))
	say(t, 0, "warning: the data of fit has changed", args(out, 4, "--resume")...)
	if output, _ := command(args(out, 5, "--resume")...).CombinedOutput(); bytes.Contains(output, []byte("warning")) {
		t.Errorf("nothing has changed, and yet:\n%s", output)
	}
}

func TestResumeAfterShortenedMetrics(t *testing.T) {
	t.Parallel()
	args, out := newProject(t), filepath.Join(t.TempDir(), "short")
	tc(t, args(out, 5)...)
	rows := strings.SplitAfter(string(read(t, out, "metrics.jsonl")), "\n")
	write(t, filepath.Join(out, "metrics.jsonl"), rows[0]+rows[1]+rows[2][:20])
	say(t, 0, "has lost the rows of 3 of the 5 steps", args(out, 6, "--resume")...)
	want := rows[0] + rows[1] + `{"block": "fit", "step": 6,`
	if got := string(read(t, out, "metrics.jsonl")); !strings.HasPrefix(got, want) {
		t.Errorf("the metrics are\n%s", got)
	}
}

// The labels are tokens, which are checked only as they are read. 7 is no class, and 300 is no u8.
const labelled = `
import data
import optim

const accumulate = 1
param w = randn(3, 3)
state seen = zeros(1)
opt = optim.AdamW(w, lr = 0.1)

train fit(data = data.tokens("tokens.bin", shuffle = false, dtype = "uint16"), steps = 6, accumulate = accumulate) {
    input x: u8[1, 2]
    set seen += 1
    minimize(cross_entropy(expand(w[0] * seen, 2, 3), i32(x[0])), opt)
}

eval count(every = 2) {
    set seen *= 0.5
}
`

func TestDataErrorSavesTheState(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		token          string
		accumulate, at int
	}{{"\x07\x00", 1, 6}, {"\x2c\x01", 1, 6}, {"\x2c\x01", 1, 8}, {"\x07\x00", 2, 14}, {"\x2c\x01", 2, 14}} {
		dir, good := t.TempDir(), strings.Repeat("\x01\x00\x02\x00\x00\x00", 10)
		args := func(out string) []string {
			return []string{
				"run", dir, "--target=cpu", "--resume", "--out", filepath.Join(dir, out),
				fmt.Sprint("--set=accumulate=", c.accumulate),
			}
		}
		write(t, filepath.Join(dir, "model.tl"), labelled)
		write(t, filepath.Join(dir, "tokens.bin"), good[:2*c.at]+c.token+good[2*c.at+2:])
		say(t, 1, fmt.Sprintf("saved the state after step %d;", c.at/2/c.accumulate), args("mended")...)
		write(t, filepath.Join(dir, "tokens.bin"), good)
		say(t, 0, "resuming", args("mended")...)
		tc(t, args("alone")...)
		requireSameFiles(t, filepath.Join(dir, "mended"), filepath.Join(dir, "alone"), runFiles[:2]...)
	}
}
