package tests

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"tc/internal/ir/tensor"
)

// mpirun starts a job on this machine alone, with the first mpirun on the PATH.
func mpirun(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	for _, program := range []string{"mpirun", "mpicc"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip("needs MPI: apt install openmpi-bin libopenmpi-dev")
		}
	}
	dependOnSources()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	job := exec.CommandContext(ctx, "mpirun", args...)
	job.Cancel, job.WaitDelay = func() error { return job.Process.Signal(syscall.SIGTERM) }, 10*time.Second
	job.Env = append(os.Environ(), "STANDIN_DEVICES=3", "OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
		// Allow more ranks than cores.
		"OMPI_MCA_rmaps_base_oversubscribe=1", "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe",
		"OMPI_MCA_hwloc_base_binding_policy=none",
		// Use only shared memory and the loopback interface.
		"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,vader", "OMPI_MCA_oob_tcp_if_include=lo",
		"HYDRA_IFACE=lo", "UCX_TLS=self,sm")
	return job
}

// onRanks is a `tc run` that must succeed. It returns what was printed.
func onRanks(t *testing.T, ranks int, out string, args ...string) string {
	t.Helper()
	job := mpirun(t, append([]string{"-n", strconv.Itoa(ranks), binary, "run", "--out", out}, args...)...)
	output, err := job.CombinedOutput()
	if err != nil {
		t.Fatalf("%d ranks of tc run %s: %v\n%s", ranks, strings.Join(args, " "), err, output)
	}
	return string(output)
}

func TestRanksConform(t *testing.T) {
	slow(t)
	ranksConform(t, "cpu")
}

func TestRanksConformOnCUDA(t *testing.T) {
	if os.Getenv("STANDIN") == "" && os.Getenv("TC_TEST_GPUS") != "3" {
		t.Skip("run it under tests/standin/with, or with three GPUs and TC_TEST_GPUS=3")
	}
	ranksConform(t, "cuda")
}

// ranksConform runs a conformance case on three ranks, in place of its `accumulate = 3`.
func ranksConform(t *testing.T, target string) {
	const dir, option = "conformance/11_accumulate", ", accumulate = 3"
	scratch, text := t.TempDir(), string(read(t, dir, "model.tl"))
	if !strings.Contains(text, option) {
		t.Fatalf("the case has no %q", option)
	}
	model := write(t, filepath.Join(scratch, "model.tl"), strings.Replace(text, option, "", 1))
	write(t, filepath.Join(scratch, "data.safetensors"), string(read(t, dir, "data.safetensors")))
	for _, shard := range []string{"--shard=false", "--shard"} {
		run := func(flags ...string) string {
			out := filepath.Join(scratch, target+shard+strings.Join(flags, ""))
			weights := filepath.Join(dir, "init.safetensors")
			output := onRanks(t, 3, out, append(flags, model, "--weights", weights, "--target", target, shard)...)
			if n := strings.Count(output, "the results are in"); n != 1 {
				t.Errorf("%d ranks speak:\n%s", n, output)
			}
			return out
		}
		out := run()
		compareMetrics(t, out, dir)
		compareTensors(t, out, dir, "weights.safetensors")
		offload := "--offload=" + map[string]string{"cpu": scratch, "cuda": "host"}[target]
		for _, flags := range [][]string{{"--budget=min", "--threads=2", "--profile"}, {"--budget=min", offload}} {
			requireSameFiles(t, out, run(flags...), "weights.safetensors", "metrics.jsonl")
		}

		printed, err := command("plan", model, "--json", "--ranks=3", "--target", target, shard).Output()
		var planned summary
		if err != nil || json.Unmarshal(printed, &planned) != nil || planned.Arena != readSummary(t, out).Arena {
			t.Errorf("%s: planned %d bytes (%v), and ran in %d", shard, planned.Arena, err, readSummary(t, out).Arena)
		}
	}
}

// requireAlike compares two runs that sum in different orders.
func requireAlike(t *testing.T, got, want string, files ...string) {
	t.Helper()
	a, b := readMetrics(t, got, "metrics.jsonl"), readMetrics(t, want, "metrics.jsonl")
	requireSameKeys(t, "the metrics", a, b)
	for key, value := range b {
		if !(math.Abs(a[key]-value) <= 2e-5*math.Abs(value)+1e-6) {
			t.Errorf("%s is %v, want %v", key, a[key], value)
		}
	}
	for _, file := range files {
		a, b := readTensors(t, got, file), readTensors(t, want, file)
		requireSameKeys(t, file, a, b)
		for name, w := range b {
			if !a[name].Equal(w.Type) {
				t.Fatalf("%s: %s is %v, want %v", file, name, a[name].Type, w.Type)
			}
			if off := distance(a[name], w); !(off <= 1e-5*distance(w, tensor.New(w.Type))+1e-6) {
				t.Errorf("%s: %s is off by %.3g", file, name, off)
			}
		}
	}
}

func TestRanksMeanAccumulate(t *testing.T) {
	slow(t)
	for _, c := range []struct {
		ranks, batches int
		flags          string
	}{
		{3, 1, "--target=interp --set=weighted_loss=false"},
		{2, 2, "--target=interp"},
		{3, 2, "--target=interp --shard"},
		{2, 1, "--target=cpu --set=wide=4201"},
		{3, 1, "--target=cpu --set=wide=4201 --shard"},
	} {
		t.Run(fmt.Sprint(c.ranks, c.batches, " ", c.flags), func(t *testing.T) {
			compareWithAccumulate(t, c.ranks, c.batches, c.flags)
		})
	}
}

func TestRanksMeanAccumulateOnCUDA(t *testing.T) {
	if os.Getenv("STANDIN") == "" && os.Getenv("TC_TEST_GPUS") != "3" {
		t.Skip("run it under tests/standin/with, or with three GPUs and TC_TEST_GPUS=3")
	}
	long(t)
	compareWithAccumulate(t, 3, 1, "--target=cuda --shard")
}

// compareWithAccumulate checks that several ranks compute what one process does when it accumulates all their batches.
func compareWithAccumulate(t *testing.T, ranks, batches int, flags string) {
	args := append(strings.Fields(flags), "ranks/everything.tl")
	spread, alone := filepath.Join(t.TempDir(), "spread"), filepath.Join(t.TempDir(), "alone")
	onRanks(t, ranks, spread, append(args, fmt.Sprint("--set=batches=", batches))...)
	aloneFlags := []string{"--target=interp", "--out", alone, fmt.Sprint("--set=batches=", batches*ranks)}
	tc(t, slices.Concat([]string{"run"}, args, aloneFlags)...)
	requireAlike(t, spread, alone, "weights.safetensors", "validate.safetensors", "in_order.safetensors")

	// The optimizers' state is saved whole, and the other ranks' own states beside it.
	saved := readTensors(t, spread, "resume-state.safetensors")
	for name, want := range readTensors(t, alone, "resume-state.safetensors") {
		if got := saved[name]; !got.Equal(want.Type) || !(distance(got, want) <= 1e-4) {
			t.Errorf("the saved %s is not that of one process", name)
		}
	}
}

func TestRanksAverageEachMinimize(t *testing.T) {
	slow(t)
	alone := filepath.Join(t.TempDir(), "alone")
	tc(t, "run", "ranks/two_updates.tl", "--target=interp", "--set=batch=3", "--out", alone)
	for _, flags := range [][]string{{"--target=interp"}, {"--target=cpu", "--shard"}} {
		spread := filepath.Join(t.TempDir(), "spread")
		onRanks(t, 3, spread, append(flags, "ranks/two_updates.tl")...)
		requireAlike(t, spread, alone, "weights.safetensors")
	}
}

// table writes a file for ranks/rows.tl, whose row i holds i and an index, and returns the flag for it.
func table(t *testing.T, rows, badRow int) string {
	text := "x,y\n"
	for i := range rows {
		index := i % 10
		if i == badRow {
			index = 77
		}
		text += fmt.Sprintf("%d,%d.0\n", i, index)
	}
	return "--set=file=" + write(t, filepath.Join(t.TempDir(), "rows.csv"), text)
}

func TestRanksResumeInAnotherNumber(t *testing.T) {
	out, args := filepath.Join(t.TempDir(), "out"), []string{"ranks/rows.tl", "--target=interp", table(t, 30, -1)}
	onRanks(t, 3, out, append(args, "--steps=1", "--shard")...)
	onRanks(t, 2, out, append(args, "--steps=2", "--resume")...)
	tc(t, append([]string{"run", "--steps=3", "--resume", "--out", out}, args...)...)
	onRanks(t, 4, out, append(args, "--steps=4", "--resume", "--shard")...)

	// The rows go on where they stopped, and the momentum is carried through every change.
	var w, momentum [10]float64
	row, metrics := 0, readMetrics(t, out, "metrics.jsonl")
	for step, ranks := range []int{3, 2, 1, 4} {
		var gradient [10]float64
		sum := 0
		for range ranks {
			gradient[row], sum, row = 2*(w[row]-float64(row))/float64(ranks), sum+row, row+1
		}
		for i := range w {
			momentum[i] = 0.9*momentum[i] + gradient[i]
			w[i] -= 0.1 * momentum[i]
		}
		if got := metrics[fmt.Sprintf("fit %d rows", step+1)]; got != float64(sum) {
			t.Errorf("the rows of step %d add up to %v, want %d", step+1, got, sum)
		}
	}
	got := readTensors(t, out, "weights.safetensors")["w"]
	for i, want := range w {
		if !(math.Abs(got.At(i)-want) < 1e-5) {
			t.Errorf("w[%d] is %v, want %v", i, got.At(i), want)
		}
	}
}

func TestRanksFailTogether(t *testing.T) {
	slow(t)
	good, taken := table(t, 30, -1), t.TempDir()
	write(t, filepath.Join(taken, "metrics.jsonl"), "")
	elsewhere := func(from, to string, rows int) string {
		dir := t.TempDir()
		write(t, filepath.Join(dir, "rows.csv"), "x,y\n"+strings.Repeat("1,2.0\n", rows))
		return write(t, filepath.Join(dir, "rows.tl"), strings.Replace(string(read(t, "ranks/rows.tl")), from, to, 1))
	}
	both := func(flags ...string) [2][]string { return [2][]string{flags, flags} }
	for says, args := range map[string][2][]string{
		"the ranks differ in --seed: rank 0 has none, and rank 1 has 4": {
			{"ranks/rows.tl", good}, {"ranks/rows.tl", good, "--seed=4"},
		},
		"the ranks differ in --offload: rank 0 has none, and rank 1 has a folder": {
			{"ranks/rows.tl", good, "--target=cpu", "--budget=min"},
			{"ranks/rows.tl", good, "--target=cpu", "--budget=min", "--offload", t.TempDir()},
		},
		"the ranks differ in their program": {
			{elsewhere("", "", 9)}, {elsewhere("0.9", "0.8", 9)},
		},
		"the ranks differ in the data of fit: rank 0 has 9 rows, and rank 1 has 8 rows": {
			{elsewhere("", "", 9)}, {elsewhere("", "", 8)},
		},
		"already holds a run": both("ranks/rows.tl", good, "--out", taken),
		"is 77":               both("ranks/rows.tl", table(t, 30, 3)),
		"the loss is":         both("ranks/rows.tl", good, "--set=lr=1e30", "--steps=30"),
		"missing.tl":          {{"ranks/rows.tl", good}, {"missing.tl"}},
	} {
		t.Run(says, func(t *testing.T) {
			t.Parallel()
			rank := []string{"-n", "1", binary, "run", "--target=interp", "--out", filepath.Join(t.TempDir(), "out")}
			job := mpirun(t, slices.Concat(rank, args[0], []string{":"}, rank, args[1])...)
			output, _ := job.CombinedOutput()
			errorCount := strings.Count(string(output), "error: ")
			if job.ProcessState.ExitCode() != 1 || errorCount != 1 || !strings.Contains(string(output), says) {
				t.Errorf("want exit code 1 and the one error, got %v:\n%s", job.ProcessState, output)
			}
		})
	}
}

func TestRanksResumeToTheSameBits(t *testing.T) {
	slow(t)
	args := []string{"ranks/own_states.tl", "--target=cpu", "--shard", "--save-every=50"}
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		scratch := t.TempDir()
		out, pid := filepath.Join(scratch, "stopped"), filepath.Join(scratch, "pid")
		run := append([]string{binary, "run", "--out", out}, args...)
		recordPID := []string{"sh", "-c", `echo $$ >"$0"; exec "$@"`, pid}
		job := mpirun(t, slices.Concat([]string{"-n", "1"}, run, []string{":", "-n", "1"}, recordPID, run)...)
		var output strings.Builder
		job.Stdout, job.Stderr = &output, &output
		if err := job.Start(); err != nil {
			t.Fatal(err)
		}
		ended := make(chan error, 1)
		go func() { ended <- job.Wait() }()
		state := filepath.Join(out, "resume-state.safetensors")
		for _, err := os.Stat(state); err != nil; _, err = os.Stat(state) {
			select {
			case err := <-ended:
				t.Fatalf("the job ended before it saved: %v\n%s", err, &output)
			case <-time.After(5 * time.Millisecond):
			}
		}
		victim, err := strconv.Atoi(strings.TrimSpace(string(read(t, pid))))
		if err != nil || syscall.Kill(victim, signal) != nil {
			t.Fatalf("cannot signal rank 1: %v", err)
		}
		select {
		case err := <-ended:
			saved := strings.Contains(output.String(), "stopped, and saved the state")
			if err == nil || signal == syscall.SIGTERM && !saved {
				t.Fatalf("after %v the job ends with %v:\n%s", signal, err, &output)
			}
		case <-time.After(30 * time.Second):
			t.Fatalf("the job goes on for 30 s after %v", signal)
		}

		steps := fmt.Sprint("--steps=", strings.Count(string(read(t, out, "metrics.jsonl")), "\n")+70)
		if said := onRanks(t, 2, out, append(args, steps, "--resume")...); !strings.Contains(said, "resuming") {
			t.Fatalf("the run started again:\n%s", said)
		}
		straight := filepath.Join(scratch, "straight")
		onRanks(t, 2, straight, append(args, steps)...)
		requireSameFiles(t, out, straight, "weights.safetensors", "metrics.jsonl")
		if saved := readTensors(t, out, "resume-state.safetensors"); distance(saved["centre"], saved["centre@1"]) == 0 {
			t.Error("the ranks' states are equal, so the test shows nothing")
		}
	}
}

// Rank 0 alone has an evaluation's reports, and all ranks must stop at the same step.
func TestRanksStopEarly(t *testing.T) {
	const program = `import optim
param w = 0.0
opt = optim.SGD(w, lr = 1)
train fit(steps = 50) { minimize(-w, opt) }
eval test(every = 2, keep_min = "miss", patience = 2) { report(miss = abs(w - 6)) }
`
	out := t.TempDir()
	onRanks(t, 2, out, write(t, filepath.Join(t.TempDir(), "model.tl"), program), "--target", "interp")
	best, steps := readTensors(t, out, "best.safetensors")["w"].At(0), readSummary(t, out).Steps
	if best != 6 || steps != 10 {
		t.Errorf("the best w is %v and the run ends at step %d, want 6 and 10", best, steps)
	}
}
