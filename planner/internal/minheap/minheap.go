// Package minheap is a priority queue for inner loops. Unlike container/heap, it neither allocates
// nor calls through an interface for each item.
package minheap

import "cmp"

// A Heap has the item with the lowest key first.
type Heap[K cmp.Ordered, V any] []Item[K, V]

// An Item is a value with its key.
type Item[K cmp.Ordered, V any] struct {
	Key   K
	Value V
}

// Push adds an item.
func (h *Heap[K, V]) Push(key K, value V) {
	s := append(*h, Item[K, V]{key, value})
	for i := len(s) - 1; i > 0 && key < s[(i-1)/2].Key; i = (i - 1) / 2 {
		s[i], s[(i-1)/2] = s[(i-1)/2], s[i]
	}
	*h = s
}

// Pop removes and returns the first item.
func (h *Heap[K, V]) Pop() (K, V) {
	top, s := (*h)[0], (*h)[:len(*h)-1]
	(*h)[0] = (*h)[len(s)]
	for i, child := 0, 1; child < len(s); i, child = child, 2*child+1 {
		if child+1 < len(s) && s[child+1].Key < s[child].Key {
			child++
		}
		if s[i].Key <= s[child].Key {
			break
		}
		s[i], s[child] = s[child], s[i]
	}
	*h = s
	return top.Key, top.Value
}
