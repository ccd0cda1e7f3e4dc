package tokenizer

import (
	"container/heap"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// none is the id of a token that the vocabulary lacks, and of a symbol that has been merged away.
const none = -1

// A bpe is the tables of byte-pair encoding.
type bpe struct {
	letters map[rune]int32
	merges  map[[2]int32]merge
	words   map[string]int32 // if set, a word that is a token is taken whole

	// For a letter that the vocabulary lacks:
	fallback    *byteTokens
	unknown     int32 // if it is none, the letter is dropped
	fuseUnknown bool
}

// A pair is written "a b" in older files, and ["a", "b"] in newer ones.
type pair [2]string

func (p *pair) UnmarshalJSON(text []byte) error {
	if text[0] == '[' {
		return json.Unmarshal(text, (*[2]string)(p))
	}
	err := json.Unmarshal(text, &p[0])
	p[0], p[1], _ = strings.Cut(p[0], " ")
	return err
}

func newBPE(spec *modelSpec, vocabulary map[string]int32) (model, error) {
	switch {
	case spec.Dropout != 0:
		return nil, unsupported("BPE with dropout")
	case spec.Prefix != "":
		return nil, unsupported("BPE with continuing_subword_prefix")
	case spec.Suffix != "":
		return nil, unsupported("BPE with end_of_word_suffix")
	}
	m := &bpe{
		letters: map[rune]int32{}, merges: make(map[[2]int32]merge, len(spec.Merges)),
		fallback: spec.byteTokens(vocabulary), unknown: none, fuseUnknown: spec.FuseUnknown,
	}
	if id, ok := vocabulary[spec.Unknown]; ok && spec.Unknown != "" {
		m.unknown = id
	}
	if spec.IgnoreMerges {
		m.words = vocabulary
	}
	for token, id := range vocabulary {
		if letter, size := utf8.DecodeRuneInString(token); size == len(token) && size > 0 {
			m.letters[letter] = id
		}
	}
	for rank, p := range spec.Merges {
		var ids [3]int32
		for i, token := range [...]string{p[0], p[1], p[0] + p[1]} {
			var ok bool
			if ids[i], ok = vocabulary[token]; !ok {
				return nil, fmt.Errorf("merge %d needs the token %.40q, which is not in the vocabulary", rank, token)
			}
		}
		m.merges[[2]int32(ids[:2])] = merge{int32(rank), ids[2]}
	}
	return m, nil
}

// byteTokens are the ids of <0x00> to <0xFF>, by which SentencePiece spells what its vocabulary lacks.
type byteTokens [256]int32

func byteToken(b int) string { return fmt.Sprintf("<0x%02X>", b) }

// byteTokens is nil unless the model falls back on them.
func (spec *modelSpec) byteTokens(vocabulary map[string]int32) *byteTokens {
	if !spec.ByteFallback {
		return nil
	}
	var tokens byteTokens
	for b := range tokens {
		tokens[b] = none
		if id, ok := vocabulary[byteToken(b)]; ok {
			tokens[b] = id
		}
	}
	return &tokens
}

func (t *byteTokens) spells(text string) bool {
	return t != nil && !slices.ContainsFunc([]byte(text), func(b byte) bool { return t[b] == none })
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

// symbolsOf gives each letter of a word its token. As in the reference, an unknown one is written only
// once the next known letter comes, and so after any bytes between them.
func (model *bpe) symbolsOf(word string) []symbol {
	symbols, waiting := make([]symbol, 0, len(word)), false
	add := func(id int32) {
		symbols = append(symbols, symbol{id, int32(len(symbols) - 1), int32(len(symbols) + 1)})
	}
	for _, letter := range word {
		id, known := model.letters[letter]
		if !known && model.fallback.spells(string(letter)) {
			for _, b := range []byte(string(letter)) {
				add(model.fallback[b])
			}
			continue
		}
		if waiting && (known || !model.fuseUnknown) {
			add(model.unknown)
		}
		waiting = !known && model.unknown != none
		if known {
			add(id)
		}
	}
	if waiting {
		add(model.unknown)
	}
	return symbols
}

// appendTokens starts from a word's letters, and applies merges until none is left.
func (model *bpe) appendTokens(ids []int32, word string) []int32 {
	if id, ok := model.words[word]; ok {
		return append(ids, id)
	}
	m := &merger{symbols: model.symbolsOf(word)}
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
func (m *merger) pairAt(model *bpe, left int32) (merge, bool) {
	if left < 0 || int(m.symbols[left].next) == len(m.symbols) {
		return merge{}, false
	}
	s := m.symbols[left]
	found, ok := model.merges[[2]int32{s.id, m.symbols[s.next].id}]
	return found, ok
}

// offer queues that merge.
func (m *merger) offer(model *bpe, left int32) {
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
