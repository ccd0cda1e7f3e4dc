package tokenizer

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"unicode/utf8"
)

const replacement = string(utf8.RuneError)

// Decode returns the text of the tokens, special ones included. A negative id is padding, and has
// no text. Any other id without a token, and bytes that are not UTF-8, become U+FFFD.
func (t *Tokenizer) Decode(ids []int32) string {
	var text strings.Builder
	d := t.NewDecoder(&text)
	_, _ = d.Write(ids), d.Flush() // writing to memory cannot fail
	return text.String()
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
	begun     bool // some token has had text
}

// NewDecoder returns a decoder that writes to w.
func (t *Tokenizer) NewDecoder(w io.Writer) *Decoder { return &Decoder{tokenizer: t, w: w} }

// Write holds back the start of a character that later tokens may complete.
func (d *Decoder) Write(ids []int32) error {
	d.pending = d.tokenizer.appendText(d.pending, ids)
	if !d.begun && len(d.pending) > 0 {
		d.begun = true
		if d.tokenizer.startSpace {
			d.pending = bytes.TrimPrefix(d.pending, []byte(" "))
		}
	}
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

func (f *file) isByteLevel() bool {
	return slices.ContainsFunc(flatten(f.PreTokenizer), func(c *component) bool { return c.Type == "ByteLevel" })
}

func (f *file) dropsStartSpace() bool {
	return slices.ContainsFunc(flatten(f.Decoder), func(c *component) bool {
		return c.Type == "WordPiece" || c.Type == "Metaspace" && c.marksStart() || c.Type == "Strip" && c.Start > 0
	})
}

// closeUp takes out the space before punctuation, which WordPiece would otherwise write as a word.
var closeUp = strings.NewReplacer(" .", ".", " ?", "?", " !", "!", " ,", ",")

// speller returns the function that gives a token of the vocabulary its text.
func (f *file) speller() func(token string) string {
	if f.isByteLevel() {
		return fromAlphabet
	}
	decoders, byteOfToken := flatten(f.Decoder), map[string]string{}
	for b := range 256 {
		byteOfToken[byteToken(b)] = string([]byte{byte(b)})
	}
	return func(token string) string {
		for _, c := range decoders {
			switch {
			case c.Type == "WordPiece" && strings.HasPrefix(token, c.Prefix):
				token = token[len(c.Prefix):]
			case c.Type == "WordPiece" && c.Cleanup:
				token = closeUp.Replace(" " + token)
			case c.Type == "WordPiece":
				token = " " + token
			case c.Type == "Metaspace" && c.Replacement != "":
				token = strings.ReplaceAll(token, c.Replacement, " ")
			case c.Type == "Replace" && c.Pattern.String != "" && len(c.Content) <= len(c.Pattern.String):
				token = strings.ReplaceAll(token, c.Pattern.String, c.Content)
			case c.Type == "ByteFallback" && byteOfToken[token] != "":
				token = byteOfToken[token]
			}
		}
		return token
	}
}
