package build

import (
	"math"
	"testing"
)

func TestLargestOfSizesThatGrow(t *testing.T) {
	for name, tt := range map[string]struct {
		size     func(int) int
		multiple int
	}{
		"linear":        {func(v int) int { return 5000 + 37*v }, 1},
		"square":        {func(v int) int { return 100 + v*v }, 1},
		"square root":   {func(v int) int { return int(900 * math.Sqrt(float64(v))) }, 1},
		"stairs":        {func(v int) int { return v / 64 * 4096 }, 1},
		"every twelfth": {func(v int) int { return 100 + v*v }, 12},
	} {
		for _, budget := range []int{50, 5037, 9999, 250_000} {
			want := 0
			for v := tt.multiple; tt.size(v) <= budget; v += tt.multiple {
				want = v
			}
			plans := 0
			got, err := largestNear(24, budget, func(v int) (int, error) {
				if v%tt.multiple != 0 {
					return 0, ErrInvalid
				}
				plans++
				return tt.size(v), nil
			})
			if got != want || err != nil || plans > 40 {
				t.Errorf("%s within %d: %d (%v) after %d plans, want %d", name, budget, got, err, plans, want)
			}
		}
	}
}

func TestLargestLooksPastAFall(t *testing.T) {
	got, err := Largest(10, 600, func(v int) (int, error) {
		if v < 300 {
			return 8 * v, nil
		}
		return v, nil
	})
	if got != 600 || err != nil {
		t.Errorf("got %d, %v", got, err)
	}
}

func TestParseBudget(t *testing.T) {
	for text, want := range map[string]int{
		"6GiB": 6 << 30, "500MB": 500e6, "1_024": 1024, "1.5 kib": 1536,
		"60%": 600, "250%": 1000, "0": 1, "min": 0, "": 0,
	} {
		if b, err := ParseBudget(text); err != nil || b.Limit(1000) != want {
			t.Errorf("%q is %d (%v), want %d", text, b.Limit(1000), err, want)
		}
	}
	for _, text := range []string{"-1", "lots", "5 parsecs", "%", "NaN", "1e9"} {
		if _, err := ParseBudget(text); err == nil {
			t.Errorf("%q was taken as a budget", text)
		}
	}
}
