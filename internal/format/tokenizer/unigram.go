package tokenizer

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"
)

// A unigram splits a word into the tokens whose scores have the largest sum.
type unigram struct {
	vocabulary   map[string]int32
	scores       []float64 // by id
	longest      int       // token, in bytes
	unknown      int32
	unknownScore float64
	fallback     *byteTokens
}

// A scoredToken is written ["token", -3.5].
type scoredToken struct {
	text  string
	score float64
}

func (s *scoredToken) UnmarshalJSON(text []byte) error {
	return json.Unmarshal(text, &[2]any{&s.text, &s.score})
}

func newUnigram(spec *modelSpec) (model, map[string]int32, error) {
	const unknownPenalty = 10 // SentencePiece's, below the least score
	var tokens []scoredToken
	if err := json.Unmarshal(spec.Vocab, &tokens); err != nil {
		return nil, nil, fmt.Errorf("model.vocab: %w", err)
	}
	if spec.UnknownID == nil || *spec.UnknownID < 0 || int(*spec.UnknownID) >= len(tokens) {
		return nil, nil, unsupported("Unigram without an unk_id in its vocabulary")
	}
	m := &unigram{vocabulary: make(map[string]int32, len(tokens)), unknown: *spec.UnknownID, unknownScore: math.Inf(1)}
	for id, token := range tokens {
		m.vocabulary[token.text], m.scores = int32(id), append(m.scores, token.score)
		m.longest, m.unknownScore = max(m.longest, len(token.text)), min(m.unknownScore, token.score-unknownPenalty)
	}
	m.fallback = spec.byteTokens(m.vocabulary)
	return m, m.vocabulary, nil
}

// An ending is the last token of the best way to split a word up to some byte.
type ending struct {
	total   float64
	start   int
	id      int32
	reached bool
}

// bestEndings is Viterbi's algorithm. Of equal totals, the first that is found stays.
func (m *unigram) bestEndings(word string) []ending {
	best := make([]ending, len(word)+1)
	offer := func(start, end int, id int32, score float64) {
		if total := best[start].total + score; !best[end].reached || total > best[end].total {
			best[end] = ending{total, start, id, true}
		}
	}
	for start := range word {
		_, size := utf8.DecodeRuneInString(word[start:])
		if _, known := m.vocabulary[word[start:start+size]]; !known {
			offer(start, start+size, m.unknown, m.unknownScore)
		}
		for end := start + size; end <= min(len(word), start+m.longest); end++ {
			if end < len(word) && !utf8.RuneStart(word[end]) && end > start+size {
				continue
			}
			if id, ok := m.vocabulary[word[start:end]]; ok {
				offer(start, end, id, m.scores[id])
			}
		}
	}
	return best
}

func (m *unigram) appendTokens(ids []int32, word string) []int32 {
	best, first := m.bestEndings(word), len(ids)
	for end := len(word); end > 0; {
		start, id := best[end].start, best[end].id
		for id == m.unknown && start > 0 && best[start].id == m.unknown { // a run of them is one token
			start = best[start].start
		}
		if _, known := m.vocabulary[word[start:end]]; !known && m.fallback.spells(word[start:end]) {
			for _, b := range slices.Backward([]byte(word[start:end])) {
				ids = append(ids, m.fallback[b])
			}
		} else {
			ids = append(ids, id)
		}
		end = start
	}
	slices.Reverse(ids[first:])
	return ids
}
