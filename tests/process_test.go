package tests

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestThePlanBoundsTheWholeProcess(t *testing.T) {
	long(t)
	for _, flags := range []string{
		"--budget 40MiB", "--set length=100", "--set length=1000 --set rolled=false",
		"--set length=4000 --set rolled=false --budget 8MiB",
	} {
		args := append(strings.Fields(flags), workload("long_lstm"), "--target", "cpu")
		output, err := command(append([]string{"plan", "--json"}, args...)...).Output()
		var plan struct {
			Arena   int                   `json:"arena_bytes"`
			Outside []struct{ Bytes int } `json:"outside_arena"`
		}
		if err != nil || json.Unmarshal(output, &plan) != nil {
			t.Fatalf("%s: %v\n%s", flags, err, output)
		}
		planned, out := plan.Arena, t.TempDir()
		for _, part := range plan.Outside {
			planned += part.Bytes
		}
		tc(t, append([]string{"run", "--steps", "3", "--threads", "1", "--out", out}, args...)...)
		peak := readSummary(t, out).PeakRSS
		t.Logf("%s: %d MiB, and %d planned", flags, peak/mib, planned/mib)
		if peak > planned || planned > 2*peak {
			t.Errorf("%s: the process peaked at %d, and the plan says %d", flags, peak, planned)
		}
	}
}
