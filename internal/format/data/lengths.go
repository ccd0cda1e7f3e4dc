package data

// This file groups rows of text by length, so that a batch of short ones can run a graph for a shorter length.

import (
	"cmp"
	"slices"

	"tc/internal/ir/graph"
)

// A Padded is a source whose rows end in padding.
type Padded interface {
	Source
	// Length is the least of the source's lengths that holds every row of batch k. Like Fill, it is not safe
	// for concurrent use.
	Length(k int) int
}

// Shorten cuts each row of a filled buffer to its first length elements, in place.
func Shorten(buffer []byte, f graph.Field, length int) {
	from, to := f.Shape[1]*f.DType.Size(), length*f.DType.Size()
	for row := range f.Shape[0] {
		copy(buffer[row*to:(row+1)*to], buffer[row*from:])
	}
}

func (t *textSource) Length(k int) int {
	longest := 0
	for i := range t.rowsOf(k) {
		longest = max(longest, t.lengthFor(t.recordIn(&t.order, k, i)))
	}
	return longest
}

func (t *textSource) lengthFor(record int) int {
	if i, _ := slices.BinarySearch(t.spec.Lengths, int(t.rows[record].length)); i < len(t.spec.Lengths) {
		return min(t.spec.Lengths[i], t.width)
	}
	return t.width
}

// A passOrder is the rows of one pass, sorted by length. It is kept, since it takes a sort to make.
type passOrder struct {
	pass    int
	records []int32
}

// recordIn is record for a source that may group by length. A pass takes the rows that it would take otherwise, so
// those that a short last batch would hold are still random. It sorts them, and takes the batches in a random order.
func (t *textSource) recordIn(order *passOrder, k, row int) int {
	if !t.shuffled() || t.spec.Lengths == nil {
		return t.record(k, row)
	}
	batches := t.Batches()
	pass := k / batches
	if order.records == nil || order.pass != pass {
		order.pass, order.records = pass, order.records[:0]
		for i := range batches * t.batch {
			order.records = append(order.records, int32(t.record(pass*batches+i/t.batch, i%t.batch)))
		}
		slices.SortStableFunc(order.records, func(a, b int32) int {
			return cmp.Compare(t.lengthFor(int(a)), t.lengthFor(int(b)))
		})
	}
	return int(order.records[permute(k%batches, batches, hash(t.Seed, pass, 1))*t.batch+row])
}
