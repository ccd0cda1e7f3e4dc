package diag

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Longer names are not compared, since a comparison takes quadratic time.
const maxCompared = 256

// Nearest returns the candidate that name most likely misspells, or "" if none is close. Case is
// ignored, and the answer does not depend on the candidates' order.
func Nearest(name string, candidates []string) string {
	if len(name) > maxCompared {
		return ""
	}
	// A candidate is close if it takes at most one edit for every three letters, or one edit for a shorter name.
	best, least := "", max(len(name), 3)/3+1
	for _, candidate := range candidates {
		if candidate == name || len(candidate) > maxCompared {
			continue
		}
		d := distance(strings.ToLower(name), strings.ToLower(candidate))
		if d < least || d == least && best != "" && candidate < best {
			best, least = candidate, d
		}
	}
	return best
}

// distance is the edit distance, with two discounts. Swapping two letters counts as one edit, and
// adding a suffix, as in `batch_size` for `batch`, as at most two.
func distance(a, b string) int {
	const minStem = 4 // letters before a suffix, for its discount to apply
	d := levenshtein.ComputeDistance(a, b)
	switch {
	case d == 2 && slices.Equal(slices.Sorted(slices.Values([]byte(a))), slices.Sorted(slices.Values([]byte(b)))):
		return 1
	case min(len(a), len(b)) >= minStem && (strings.HasPrefix(a, b) || strings.HasPrefix(b, a)):
		return min(d, 2)
	}
	return d
}

// Suggest is a remark on the Nearest candidate, to follow a message, or "" if none is close.
func Suggest(name string, candidates []string) string {
	if nearest := Nearest(name, candidates); nearest != "" {
		return fmt.Sprintf(" (did you mean %s?)", nearest)
	}
	return ""
}
