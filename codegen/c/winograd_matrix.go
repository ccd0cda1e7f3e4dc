package c

// This file prints a small constant matrix as a C function that applies it to vectors, in few operations.

import (
	"fmt"
	"slices"
)

// A matrix has a row for each of Winograd's points.
type matrix [][]float64

// mirrors reports whether row i is the row before it with every other sign changed, as for two opposite points.
func (m matrix) mirrors(i int) bool {
	if i == 0 || i >= len(m) {
		return false
	}
	same, opposite := m.parts(i)
	for j := range m[i] {
		if same[j]+opposite[j] != m[i-1][j] {
			return false
		}
	}
	return slices.ContainsFunc(same, isNonzero) && slices.ContainsFunc(opposite, isNonzero)
}

// parts gives the entries of the row before row i that this row repeats, and those that it negates.
func (m matrix) parts(i int) (same, opposite []float64) {
	for j, x := range m[i-1] {
		same = append(same, x*float64(oneIf(m[i][j] == x)))
		opposite = append(opposite, x*float64(oneIf(m[i][j] == -x)))
	}
	return same, opposite
}

func isNonzero(x float64) bool { return x != 0 }

// print prints a function that sets y to m x.
func (m matrix) print(t *text, name string) {
	t.Line("INLINE void %s(vf *y, const vf *x) {", name)
	x := elements(len(m[0]))
	for i := 0; i < len(m); i++ {
		if !m.mirrors(i + 1) {
			t.Line("y[%d] = %s;", i, combination(m[i], x))
			continue
		}
		same, opposite := m.parts(i + 1)
		scale := opposite[slices.IndexFunc(opposite, isNonzero)]
		for j := range opposite {
			opposite[j] /= scale
		}
		halves := []string{fmt.Sprint("even", i), fmt.Sprint("odd", i)}
		t.Line("vf %s = %s, %s = %s;", halves[0], combination(same, x), halves[1], combination(opposite, x))
		t.Line("y[%d] = %s;", i, combination([]float64{1, scale}, halves))
		i++
		t.Line("y[%d] = %s;", i, combination([]float64{1, -scale}, halves))
	}
	t.Line("}")
}

// printTransposed prints a function that sets y to mᵀ x.
func (m matrix) printTransposed(t *text, name string) {
	t.Line("INLINE void %s(vf *y, const vf *x) {", name)
	var rows matrix
	var terms []string
	for i, x := range elements(len(m)) {
		if m.mirrors(i) {
			t.Line("vf even%[1]d = x[%[1]d] + %[2]s, odd%[1]d = x[%[1]d] - %[2]s;", i-1, x)
			same, opposite := m.parts(i)
			rows, terms = append(rows, same, opposite), append(terms, fmt.Sprint("even", i-1), fmt.Sprint("odd", i-1))
		} else if !m.mirrors(i + 1) {
			rows, terms = append(rows, m[i]), append(terms, x)
		}
	}
	for j := range m[0] {
		var column []float64
		for _, row := range rows {
			column = append(column, row[j])
		}
		t.Line("y[%d] = %s;", j, combination(column, terms))
	}
	t.Line("}")
}

func elements(count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprintf("x[%d]", i))
	}
	return names
}

// combination is the C expression of a sum of multiples of terms. A term whose factor is 0 is never read.
func combination(factors []float64, terms []string) string {
	start := slices.Index(factors, 1) // which needs no multiplication
	var sum string
	if start >= 0 {
		sum = terms[start]
	}
	for i, factor := range factors {
		switch {
		case factor == 0 || i == start:
		case sum == "":
			sum = fmt.Sprintf("%#.9gf * %s", factor, terms[i])
		default:
			sum = fmt.Sprintf("axpy(%#.9gf, %s, %s)", factor, terms[i], sum)
		}
	}
	return sum
}
