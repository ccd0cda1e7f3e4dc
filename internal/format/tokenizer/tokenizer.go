// Package tokenizer turns text into tokens as a Hugging Face tokenizer.json describes it: by byte-pair encoding,
// WordPiece or Unigram.
package tokenizer

import (
	"slices"
	"strings"
)

// A Tokenizer is safe for concurrent use.
type Tokenizer struct {
	// Opening and Closing are the special tokens that a model expects around a whole text, such as [CLS] and [SEP].
	Opening, Closing []int32
	// Padding fills a row after its text. It is 0 if the tokenizer has no such token.
	Padding int32

	// In the order in which they act on a text.
	addedRaw        addedTokens
	normalizers     []normalizer
	addedNormalized addedTokens
	splitters       []splitter
	model           model

	text       []string // of each id
	startSpace bool     // the first token of a text has a space that the text had not
}

// A model appends the tokens of one word.
type model interface {
	appendTokens(ids []int32, word string) []int32
}

// Bytes returns the tokenizer that has a token for each byte.
func Bytes() *Tokenizer {
	t := &Tokenizer{model: eachByte{}, text: make([]string, 256)}
	for b := range t.text {
		t.text[b] = string([]byte{byte(b)})
	}
	return t
}

type eachByte struct{}

func (eachByte) appendTokens(ids []int32, word string) []int32 {
	for _, b := range []byte(word) {
		ids = append(ids, int32(b))
	}
	return ids
}

// Size is one more than the largest id.
func (t *Tokenizer) Size() int { return len(t.text) }

// Encode returns a text's tokens. Special tokens that are written in the text are recognised, and
// none is added around it. It fails only if one of the file's patterns takes too long.
func (t *Tokenizer) Encode(text string) ([]int32, error) { return t.NewEncoder().Append(nil, text) }

// Limits on the words whose tokens an Encoder remembers.
const (
	maxCachedWords     = 1 << 15
	maxCachedWordBytes = 32
)

// An Encoder is quicker than Encode for many texts, since it remembers words. One goroutine uses it at a time.
type Encoder struct {
	*Tokenizer
	ids   []int32
	cache map[string][]int32
}

// NewEncoder returns an Encoder that remembers nothing yet.
func (t *Tokenizer) NewEncoder() *Encoder { return &Encoder{Tokenizer: t, cache: map[string][]int32{}} }

// Append adds what Encode would return to ids.
func (e *Encoder) Append(ids []int32, text string) ([]int32, error) {
	e.ids = ids
	err := e.aroundAdded(&e.addedRaw, piece{text, true}, func(p piece) (err error) {
		if p.text, err = e.normalize(p.text); err != nil {
			return err
		}
		return e.aroundAdded(&e.addedNormalized, p, func(p piece) error { return e.split(p, e.splitters) })
	})
	return e.ids, err
}

// A piece is a part of the text that is being encoded.
type piece struct {
	text    string
	atStart bool
}

// aroundAdded encodes the added tokens in a piece, and leaves what lies between them to plain.
func (e *Encoder) aroundAdded(added *addedTokens, p piece, plain func(piece) error) error {
	for p.text != "" {
		before, token, after := added.cut(p.text)
		if before != "" {
			if err := plain(piece{before, p.atStart}); err != nil {
				return err
			}
		}
		if token != nil {
			e.ids = append(e.ids, token.ID)
		}
		p = piece{text: after}
	}
	return nil
}

// split applies each splitter to the pieces that the one before it made, and encodes the resulting words.
func (e *Encoder) split(p piece, splitters []splitter) error {
	if len(splitters) == 0 {
		e.word(p.text)
		return nil
	}
	parts, err := splitters[0](p)
	for i := 0; err == nil && i < len(parts); i++ {
		err = e.split(piece{parts[i], p.atStart && i == 0 && strings.HasPrefix(p.text, parts[i])}, splitters[1:])
	}
	return err
}

func (e *Encoder) word(word string) {
	if ids, ok := e.cache[word]; ok {
		e.ids = append(e.ids, ids...)
		return
	}
	start := len(e.ids)
	e.ids = e.model.appendTokens(e.ids, word)
	if len(word) <= maxCachedWordBytes && len(e.cache) < maxCachedWords {
		e.cache[strings.Clone(word)] = slices.Clone(e.ids[start:])
	}
}
