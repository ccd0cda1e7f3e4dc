package tests

import (
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// A limit on file size, set while the run goes on, makes writes to the second space fail.
func TestAFailingSecondSpace(t *testing.T) {
	slow(t)
	t.Parallel()
	const wide = "--set=width=30000"
	args, out, dir := newProject(t), filepath.Join(t.TempDir(), "failed"), t.TempDir()
	tc(t, args(out, 2, wide)...)
	before := size(out, "metrics.jsonl")
	run := start(t, args(out, endless, wide, "--resume", "--offload", dir, "--budget=min")...)
	run.awaitGrowth(t, out, before)
	if err := unix.Prlimit(run.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: mib, Max: mib}, nil); err != nil {
		t.Fatal(err)
	}
	<-run.ended
	for _, want := range []string{"cannot write the offloaded values in " + dir, "saved after step 2 is kept"} {
		if run.ProcessState.ExitCode() != 1 || !strings.Contains(run.output.String(), want) {
			t.Fatalf("%v, and want 1 with %q:\n%s", run.ProcessState, want, &run.output)
		}
	}
	finishAndCompare(t, args, out, wide)
}
