package build

import (
	"errors"
	"math"
)

// ErrInvalid is what a size function of Largest returns for a value that the program refuses.
var ErrInvalid = errors.New("not a value that the program takes")

// Largest finds the largest positive value whose size is within a budget, or 0 if there is none.
//
// Sizes mostly grow with the value, but fall where a tensor becomes large enough for tiles. So after each answer it
// looks some way further.
func Largest(start, budget int, size func(value int) (int, error)) (int, error) {
	const furthest = 16 // times the answer; tensors are split from 4 tiles on, and those of a step differ in size
	found, err := largestNear(start, budget, size)
	for factor := 2; err == nil && factor <= furthest && max(found, 1) <= math.MaxInt32/factor; factor *= 2 {
		further := max(found, 1) * factor
		if bytes, failed := size(further); failed == nil && bytes <= budget {
			found, err = largestNear(further, budget, size)
			factor = 1
		}
	}
	return found, err
}

// largestNear is Largest for sizes that grow. Computing one takes a whole plan, so the search interpolates between
// the sizes that it has, beginning at start.
func largestNear(start, budget int, size func(value int) (int, error)) (int, error) {
	const (
		most = math.MaxInt32
		gap  = 128 // the furthest that valid values lie apart: a width must be a multiple of the heads, say

		maxGrowth   = 8 // an interpolated guess is at most this many times the largest value that fits
		bisectEvery = 3 // tries, in case interpolation converges slowly
		gallopAfter = 3 // tries; from then on, while no upper bound is known, the least step doubles with each try
	)
	type point struct{ value, size int }
	var fits, before point         // the largest value known to fit, and the previous one
	over := point{value: most + 1} // no value from this one on fits
	for value, tries := max(start, 1), 0; fits.value+1 < over.value; tries++ {
		// Step down to the nearest value that the program accepts.
		valid := value
		bytes, err := size(valid)
		for errors.Is(err, ErrInvalid) && valid-1 > max(fits.value, value-gap) {
			valid--
			bytes, err = size(valid)
		}
		switch {
		case errors.Is(err, ErrInvalid) && valid-1 == fits.value && value+1 < over.value && value-fits.value < gap:
			value++ // nothing between is valid, so look further
			continue
		case errors.Is(err, ErrInvalid):
			over = point{value: valid}
		case err != nil:
			return 0, err
		case bytes > budget:
			over = point{valid, bytes}
		case valid > fits.value:
			before, fits = fits, point{valid, bytes}
		}
		// Guess where the line through the nearest two sizes meets the budget.
		other, guess := over, maxGrowth*float64(fits.value)
		if other.size == 0 {
			other = before
		}
		if other.value > 0 && fits.value > 0 && other.size != fits.size {
			slope := float64(other.size-fits.size) / float64(other.value-fits.value)
			guess = min(guess, float64(fits.value)+float64(budget-fits.size)/slope)
		}
		if over.value <= most && (fits.value == 0 || over.size == 0 || tries%bisectEvery == bisectEvery-1) {
			guess = float64(fits.value+over.value) / 2
		} else if over.value > most && tries > gallopAfter {
			guess = max(guess, float64(fits.value+1<<(tries-gallopAfter)))
		}
		value = min(max(int(min(guess, most)), fits.value+1), over.value-1)
	}
	return fits.value, nil
}
