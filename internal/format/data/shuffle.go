package data

import "math/bits"

// hash folds counters into a seed with SplitMix64's step and finalizer.
func hash(seed uint64, counters ...int) uint64 {
	for _, c := range counters {
		seed = mix(mix(seed) + uint64(c))
	}
	return seed
}

func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// below scales random bits to [0, n).
func below(n int, random uint64) int {
	high, _ := bits.Mul64(random, uint64(n))
	return int(high)
}

// permute is element i of the permutation of [0, n) that key chooses. A Feistel network permutes
// the next power of four, and is applied again until the result is below n. Halves of under
// three bits would mix poorly.
func permute(i, n int, key uint64) int {
	const rounds = 8
	half := max((bits.Len(uint(n-1))+1)/2, 3)
	mask := uint64(1)<<half - 1
	for x := uint64(i); ; {
		left, right := x>>half, x&mask
		for round := range uint64(rounds) {
			left, right = right, left^mix(key+round<<32+right)&mask
		}
		x = left<<half | right
		if x < uint64(n) {
			return int(x)
		}
	}
}
