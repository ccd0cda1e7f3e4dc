package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
)

// groupBy gathers items with equal keys, in the order in which the keys first appear.
func groupBy[T any, K comparable](items []T, key func(T) K) (groups [][]T) {
	index := map[K]int{}
	for _, item := range items {
		k := key(item)
		i, ok := index[k]
		if !ok {
			i, groups = len(groups), append(groups, nil)
			index[k] = i
		}
		groups[i] = append(groups[i], item)
	}
	return groups
}

func bytesOf(allocations []allocation) (bytes int) {
	for _, a := range allocations {
		bytes += a.bytes
	}
	return bytes
}

func largestFirst(groups [][]allocation) [][]allocation {
	slices.SortStableFunc(groups, func(a, b []allocation) int { return cmp.Compare(bytesOf(b), bytesOf(a)) })
	return groups
}

// folded replaces the list indexes in a model path by *, so that repeated layers have the same path.
func folded(path string) string {
	parts := strings.Split(path, ".")
	for i, part := range parts {
		if part != "" && strings.Trim(part, "0123456789") == "" {
			parts[i] = "*"
		}
	}
	return strings.Join(parts, ".")
}

// contents names the tensors of a group, as in "f32[64, 128] x 512, and 3 more" or "2 tiles of f32[4096, 128]".
func contents(allocations []allocation) string {
	types := largestFirst(groupBy(allocations, func(a allocation) string { return fmt.Sprint(a.usersType(), a.whole) }))
	text := types[0][0].usersType() + times(len(types[0]))
	if types[0][0].whole != nil {
		text = english.Plural(len(types[0]), "tile", "") + " of " + types[0][0].usersType()
	}
	if rest := len(allocations) - len(types[0]); rest > 0 {
		text += fmt.Sprintf(", and %d more", rest)
	}
	return text
}

func times(n int) string {
	if n == 1 {
		return ""
	}
	return fmt.Sprint(" x ", n)
}
