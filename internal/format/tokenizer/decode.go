package tokenizer

import (
	"bytes"
	"io"
	"unicode/utf8"
)

const replacement = string(utf8.RuneError)

// Decode returns the text of the tokens, special ones included. A negative id is padding, and has
// no text. Any other id without a token, and bytes that are not UTF-8, become U+FFFD.
func (t *Tokenizer) Decode(ids []int32) string {
	return string(toValid(t.appendText(nil, ids)))
}

func (t *Tokenizer) appendText(text []byte, ids []int32) []byte {
	for _, id := range ids {
		switch {
		case id < 0:
		case int(id) >= len(t.text) || t.text[id] == "":
			text = append(text, replacement...)
		default:
			text = append(text, t.text[id]...)
		}
	}
	return text
}

// toValid replaces bad bytes one by one, so that it does not matter where a text was cut.
func toValid(text []byte) []byte { return bytes.Map(func(c rune) rune { return c }, text) }

// A Decoder writes what Decode would return, as the tokens come.
type Decoder struct {
	tokenizer *Tokenizer
	w         io.Writer
	pending   []byte
}

// NewDecoder returns a decoder that writes to w.
func (t *Tokenizer) NewDecoder(w io.Writer) *Decoder { return &Decoder{tokenizer: t, w: w} }

// Write holds back the start of a character that later tokens may complete.
func (d *Decoder) Write(ids []int32) error {
	d.pending = d.tokenizer.appendText(d.pending, ids)
	n := 0
	for utf8.FullRune(d.pending[n:]) {
		_, size := utf8.DecodeRune(d.pending[n:])
		n += size
	}
	return d.release(n)
}

// Flush writes what was held back.
func (d *Decoder) Flush() error { return d.release(len(d.pending)) }

// release writes the first n pending bytes.
func (d *Decoder) release(n int) error {
	_, err := d.w.Write(toValid(d.pending[:n]))
	d.pending = append(d.pending[:0], d.pending[n:]...)
	return err
}
