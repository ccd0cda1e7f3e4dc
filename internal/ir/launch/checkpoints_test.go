package launch

import (
	"math"
	"testing"
)

// follow goes through a schedule as a machine would, and returns how many forward iterations it runs.
func follow(t *testing.T, c Checkpoints) (runs int) {
	t.Helper()
	at, unwound, snapshots := 0, c.Count, make([]int, c.Snapshots)
	var taped Move
	for m := range c.Moves {
		switch m.Kind {
		case Save:
			snapshots[m.Snapshot] = at
		case Restore:
			at = snapshots[m.Snapshot]
		case Unwind:
			if taped != (Move{Kind: Record, From: m.From, To: m.To}) || m.To != unwound || m.To-m.From > c.Block {
				t.Fatalf("%+v: %+v, with %+v on the tape and the gradient at %d", c, m, taped, unwound)
			}
			unwound = m.From
		default:
			if m.From != at {
				t.Fatalf("%+v: %+v, with the carries of %d", c, m, at)
			}
			at, runs, taped = m.To, runs+m.To-m.From, m
		}
	}
	if unwound != 0 {
		t.Fatalf("%+v stops at %d", c, unwound)
	}
	return runs
}

func TestSchedulesAreValidAndCounted(t *testing.T) {
	for count := 1; count <= 70; count++ {
		for _, block := range []int{1, 2, 3, 7, count} {
			for snapshots := 1; snapshots <= 9; snapshots++ {
				c := Checkpoints{count, block, snapshots}
				if runs := follow(t, c); runs != count+c.Replays() {
					t.Fatalf("%+v runs %d iterations, and counts %d replays", c, runs, c.Replays())
				}
			}
		}
	}
}

func TestSchedulesAreTheShortest(t *testing.T) {
	const most = 60
	// fewest[s][n] is the fewest advances for n iterations with s snapshots, over all places for the next snapshot.
	fewest := make([][most + 1]int, 7)
	for s := 1; s < len(fewest); s++ {
		for n := 2; n <= most; n++ {
			fewest[s][n] = math.MaxInt
			for first := 1; first < n; first++ {
				if s > 1 || first == n-1 {
					fewest[s][n] = min(fewest[s][n], first+fewest[s-1][n-first]+fewest[s][first])
				}
			}
			if got := follow(t, Checkpoints{n, 1, s}) - n; got != fewest[s][n] {
				t.Fatalf("%d iterations with %d snapshots take %d replays, and %d would do", n, s, got, fewest[s][n])
			}
		}
	}
}
