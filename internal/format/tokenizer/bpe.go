package tokenizer

import "container/heap"

// none is the id of a byte that the vocabulary lacks, and of a symbol that has been merged away.
const none = -1

// A model is the tables of byte-pair encoding.
type model struct {
	byteIDs [256]int32
	merges  map[[2]int32]merge
	words   map[string]int32 // if set, a word that is a token is taken whole
}

// A merge replaces a pair of tokens by result. Merges of lower rank are applied first.
type merge struct{ rank, result int32 }

// A merger holds one word as a linked list of symbols, with a queue of the pairs that could
// merge, so that a word of n bytes takes O(n log n) time.
type merger struct {
	symbols []symbol
	queue   queue
}

type symbol struct{ id, previous, next int32 }

// A candidate is a merge that applied, when it was queued, to the symbol at index left and the next one.
type candidate struct {
	merge
	left int32
}

// appendTokens encodes a word: it starts from one token for each byte, and applies merges until none is left.
func (m *merger) appendTokens(ids []int32, model *model, word string) []int32 {
	if id, ok := model.words[word]; ok {
		return append(ids, id)
	}
	m.symbols = m.symbols[:0]
	for _, b := range []byte(word) {
		// The reference implementation also drops a byte that has no token.
		if id, i := model.byteIDs[b], int32(len(m.symbols)); id != none {
			m.symbols = append(m.symbols, symbol{id, i - 1, i + 1})
		}
	}
	for i := range m.symbols {
		m.offer(model, int32(i))
	}
	for len(m.queue) > 0 {
		best := heap.Pop(&m.queue).(candidate)
		if now, ok := m.pairAt(model, best.left); !ok || now != best.merge {
			continue // one of the two has merged since
		}
		left := &m.symbols[best.left]
		right := &m.symbols[left.next]
		left.id, left.next, right.id = best.result, right.next, none
		if int(left.next) < len(m.symbols) {
			m.symbols[left.next].previous = best.left
		}
		m.offer(model, left.previous)
		m.offer(model, best.left)
	}
	for _, s := range m.symbols {
		if s.id != none {
			ids = append(ids, s.id)
		}
	}
	return ids
}

// pairAt returns the merge, if there is one, of the symbol at index left with the next.
func (m *merger) pairAt(model *model, left int32) (merge, bool) {
	if left < 0 || int(m.symbols[left].next) == len(m.symbols) {
		return merge{}, false
	}
	s := m.symbols[left]
	found, ok := model.merges[[2]int32{s.id, m.symbols[s.next].id}]
	return found, ok
}

// offer queues that merge.
func (m *merger) offer(model *model, left int32) {
	if found, ok := m.pairAt(model, left); ok {
		heap.Push(&m.queue, candidate{found, left})
	}
}

// A queue gives the lowest rank first, and of equals the leftmost.
type queue []candidate

func (q queue) Less(i, j int) bool {
	return q[i].rank < q[j].rank || q[i].rank == q[j].rank && q[i].left < q[j].left
}
func (q queue) Len() int      { return len(q) }
func (q queue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(c any)   { *q = append(*q, c.(candidate)) }
func (q *queue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
