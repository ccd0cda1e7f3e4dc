package tokenizer

import (
	"fmt"
	"unicode/utf8"
)

// A wordPiece takes the longest token that starts a word, and then the longest that continues it, and so on.
type wordPiece struct {
	vocabulary map[string]int32
	prefix     string // of a token that continues a word
	unknown    int32
	maxLetters int // of a word that is not unknown
	longest    int // token, in bytes
}

func newWordPiece(spec *modelSpec, vocabulary map[string]int32) (model, error) {
	unknown, ok := vocabulary[spec.Unknown]
	if !ok {
		return nil, fmt.Errorf("the unk_token %.40q is not in the vocabulary", spec.Unknown)
	}
	m := &wordPiece{vocabulary: vocabulary, prefix: spec.Prefix, unknown: unknown, maxLetters: spec.MaxLetters}
	for token := range vocabulary {
		m.longest = max(m.longest, len(token))
	}
	return m, nil
}

func (m *wordPiece) appendTokens(ids []int32, word string) []int32 {
	if utf8.RuneCountInString(word) > m.maxLetters {
		return append(ids, m.unknown)
	}
	first := len(ids)
	for prefix := ""; word != ""; prefix = m.prefix {
		id, n, ok := int32(0), min(len(word), m.longest)+1, false
		for !ok && n > 1 {
			n--
			id, ok = m.vocabulary[prefix+word[:n]]
		}
		if !ok {
			return append(ids[:first], m.unknown)
		}
		ids, word = append(ids, id), word[n:]
	}
	return ids
}
