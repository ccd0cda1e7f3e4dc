package tokenizer

// This file encodes a text that is too long to hold. It cuts the text where a trial shows that what follows changes
// no token before. Each part is encoded behind the end of the last one, whose tokens are then dropped, so that
// nothing is done to it that is only for the start of a text.

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"unicode"
	"unicode/utf8"
)

// Limits on what EncodeStream holds of a text.
const (
	chunkBytes    = 256 << 10
	maxChunkBytes = 8 << 20
)

// EncodeStream gives emit, a part at a time, the tokens that Encode would return for all of r.
func (t *Tokenizer) EncodeStream(r io.Reader, emit func(ids []int32) error) error {
	e, chunks := t.NewEncoder(), bufio.NewScanner(r)
	chunks.Buffer(make([]byte, 2*chunkBytes), maxChunkBytes)
	var next overlap // of the chunk after the one that was just cut
	chunks.Split(func(text []byte, atEOF bool) (n int, chunk []byte, err error) {
		if atEOF {
			n = len(text)
		} else if len(text) >= chunkBytes {
			n, next, err = e.lastBreak(text)
		}
		if n == 0 {
			return 0, nil, err
		}
		return n, text[:n], nil
	})
	var ids []int32
	for last := next; chunks.Scan(); last = next {
		var err error
		if ids, err = e.Append(ids[:0], last.text+chunks.Text()); err != nil {
			return err
		}
		if err := emit(ids[min(last.tokens, len(ids)):]); err != nil {
			return err
		}
	}
	if chunks.Err() == bufio.ErrTooLong {
		return fmt.Errorf("the text runs on for more than %d MiB without a break between words", maxChunkBytes>>20)
	}
	return chunks.Err()
}

// An overlap is the text just before a cut, and the number of its tokens.
type overlap struct {
	text   string
	tokens int
}

// lastBreak finds the last offset at which the text can be cut, or returns 0.
func (e *Encoder) lastBreak(text []byte) (int, overlap, error) {
	const (
		leastReach = 128 // bytes on each side of a trial, which is more than any token has
		maxTrials  = 64
	)
	reach, trials := max(e.addedRaw.longest, e.addedNormalized.longest)+leastReach, 0
	for i := len(text) - reach; i > reach && trials < maxTrials; i-- {
		if !mayBreak(text, i) {
			continue
		}
		trials++
		start, end := i-reach, i+reach
		for start < i && !utf8.RuneStart(text[start]) {
			start++
		}
		for end > i && end < len(text) && !utf8.RuneStart(text[end]) {
			end--
		}
		before, err := e.Append(nil, string(text[start:i]))
		if err != nil {
			return 0, overlap{}, err
		}
		across, err := e.Append(nil, string(text[start:end]))
		if err != nil {
			return 0, overlap{}, err
		}
		if len(before) > 0 && len(across) > len(before) && slices.Equal(across[:len(before)], before) {
			return i, overlap{string(text[start:i]), len(before)}, nil
		}
	}
	return 0, overlap{}, nil
}

// mayBreak reports whether an offset is between a letter or a digit and a space, or after a lone line end.
func mayBreak(text []byte, i int) bool {
	if text[i] == ' ' {
		before, _ := utf8.DecodeLastRune(text[:i])
		return unicode.IsLetter(before) || unicode.IsNumber(before)
	}
	if text[i-1] != '\n' {
		return false
	}
	before, _ := utf8.DecodeLastRune(text[:i-1])
	after, _ := utf8.DecodeRune(text[i:])
	return !unicode.IsSpace(before) && !unicode.IsSpace(after)
}
