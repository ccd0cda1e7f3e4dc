// Package tokenizer is byte-level BPE as a Hugging Face tokenizer.json describes it.
package tokenizer

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// A Tokenizer is safe for concurrent use.
type Tokenizer struct {
	// In the order in which they act on a text.
	addedRaw        addedTokens
	nfc             bool
	addedNormalized addedTokens
	splitters       []splitter
	prefixSpace     bool
	model           model

	text []string // of each id
}

// Bytes returns the tokenizer that has a token for each byte.
func Bytes() *Tokenizer {
	t := &Tokenizer{text: make([]string, 256)}
	for b := range t.text {
		t.model.byteIDs[b], t.text[b] = int32(b), string([]byte{byte(b)})
	}
	return t
}

// Size is one more than the largest id.
func (t *Tokenizer) Size() int { return len(t.text) }

// Encode returns a text's tokens. Special tokens that are written in the text are recognised, and
// none is added around it.
func (t *Tokenizer) Encode(text string) []int32 {
	e := t.newEncoder()
	e.encode(text)
	return e.ids
}

// Limits on what EncodeStream holds of a text.
const (
	chunkBytes    = 256 << 10
	maxChunkBytes = 8 << 20
)

// EncodeStream gives emit, a part at a time, the tokens that Encode would return for all of r.
func (t *Tokenizer) EncodeStream(r io.Reader, emit func(ids []int32) error) error {
	chunks := bufio.NewScanner(r)
	chunks.Buffer(make([]byte, 2*chunkBytes), maxChunkBytes)
	chunks.Split(func(text []byte, atEOF bool) (int, []byte, error) {
		n := 0
		if atEOF {
			n = len(text)
		} else if len(text) >= chunkBytes {
			n = t.lastBreak(text)
		}
		if n == 0 {
			return 0, nil, nil
		}
		return n, text[:n], nil
	})
	for e := t.newEncoder(); chunks.Scan(); e.ids = e.ids[:0] {
		e.encode(chunks.Text())
		if err := emit(e.ids); err != nil {
			return err
		}
	}
	if chunks.Err() == bufio.ErrTooLong {
		return fmt.Errorf("the text runs on for more than %d MiB without a break between words", maxChunkBytes>>20)
	}
	return chunks.Err()
}

// lastBreak finds the last offset at which cutting the text changes no token, or returns 0. Every splitter ends
// a word between a letter or a digit and a space, and after a lone line end. The cut must also be clear of
// any added token.
func (t *Tokenizer) lastBreak(text []byte) int {
	reach := max(t.addedRaw.longest, t.addedNormalized.longest) + utf8.UTFMax
	for i := len(text) - reach; i > reach; i-- {
		if text[i] != ' ' && (text[i-1] != '\n' || t.prefixSpace) {
			continue
		}
		if text[i] == ' ' {
			if before, _ := utf8.DecodeLastRune(text[:i]); !unicode.IsLetter(before) && !unicode.IsNumber(before) {
				continue
			}
		} else {
			before, _ := utf8.DecodeLastRune(text[:i-1])
			if after, _ := utf8.DecodeRune(text[i:]); unicode.IsSpace(before) || unicode.IsSpace(after) {
				continue
			}
		}
		near := string(text[i-reach : i+reach])
		if !t.addedRaw.occurIn(near) && !t.addedNormalized.occurIn(t.normalize(near)) {
			return i
		}
	}
	return 0
}

func (t *Tokenizer) normalize(text string) string {
	if t.nfc {
		return norm.NFC.String(text)
	}
	return text
}

// Limits on the words whose tokens an encoder remembers.
const (
	maxCachedWords     = 1 << 15
	maxCachedWordBytes = 32
)

type encoder struct {
	*Tokenizer
	ids    []int32
	cache  map[string][]int32
	merger merger
}

func (t *Tokenizer) newEncoder() *encoder {
	return &encoder{Tokenizer: t, cache: map[string][]int32{}}
}

func (e *encoder) encode(text string) {
	e.aroundAdded(&e.addedRaw, text, func(text string) {
		e.aroundAdded(&e.addedNormalized, e.normalize(text), func(text string) { e.split(text, e.splitters) })
	})
}

// aroundAdded encodes the added tokens in a text, and leaves what lies between them to plain.
func (e *encoder) aroundAdded(added *addedTokens, text string, plain func(string)) {
	for text != "" {
		before, token, after := added.cut(text)
		if before != "" {
			plain(before)
		}
		if token != nil {
			e.ids = append(e.ids, token.ID)
		}
		text = after
	}
}

// split applies each splitter to the pieces that the one before it made, and encodes the resulting words.
func (e *encoder) split(text string, splitters []splitter) {
	if len(splitters) == 0 {
		e.word(text)
		return
	}
	if len(splitters) == 1 && e.prefixSpace && text[0] != ' ' { // the last splitter is ByteLevel's
		text = " " + text
	}
	for text != "" {
		n := splitters[0](text)
		e.split(text[:n], splitters[1:])
		text = text[n:]
	}
}

func (e *encoder) word(word string) {
	if ids, ok := e.cache[word]; ok {
		e.ids = append(e.ids, ids...)
		return
	}
	start := len(e.ids)
	e.ids = e.merger.appendTokens(e.ids, &e.model, word)
	if len(word) <= maxCachedWordBytes && len(e.cache) < maxCachedWords {
		e.cache[strings.Clone(word)] = slices.Clone(e.ids[start:])
	}
}
