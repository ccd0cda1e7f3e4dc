package tokenizer

// This file has the pre-tokenizers, which cut a text into the words that a model encodes one by one.

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
)

// A splitter returns the parts of a piece, none of them empty.
type splitter func(piece) ([]string, error)

// The patterns that pre-tokenizers have built in.
const (
	gpt2Pattern = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`
	wordClass   = `\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc}\u200c\u200d`
	wordPattern = `[` + wordClass + `]+|[^` + wordClass + `\s]+`
)

// splittersOf returns what one pre-tokenizer does.
func splittersOf(c *component) ([]splitter, error) {
	atSpaces := splitBy(eachRune(unicode.IsSpace), removed, false)
	switch c.Type {
	case "ByteLevel":
		var steps []splitter
		if c.AddPrefixSpace != nil && *c.AddPrefixSpace {
			steps = append(steps, func(p piece) ([]string, error) { return []string{withPrefix(p.text, " ")}, nil })
		}
		if orTrue(c.UseRegex) {
			words, _ := pattern{Regex: gpt2Pattern}.compile() // the pattern is valid
			steps = append(steps, splitBy(words, isolated, false))
		}
		return append(steps, func(p piece) ([]string, error) { return []string{toAlphabet(p.text)}, nil }), nil
	case "Split":
		find, err := c.Pattern.compile()
		return []splitter{splitBy(find, c.Behavior, c.Invert)}, errors.Join(err, c.Behavior.check())
	case "Digits":
		if c.IndividualDigits {
			return []splitter{splitBy(eachRune(unicode.IsNumber), isolated, false)}, nil
		}
		return []splitter{splitBy(eachRune(unicode.IsNumber), contiguous, false)}, nil
	case "Punctuation":
		return []splitter{splitBy(eachRune(isPunctuation), c.Behavior, false)}, c.Behavior.check()
	case "Whitespace":
		words, err := pattern{Regex: wordPattern}.compile()
		return []splitter{splitBy(words, removed, true)}, err
	case "WhitespaceSplit":
		return []splitter{atSpaces}, nil
	case "BertPreTokenizer":
		return []splitter{atSpaces, splitBy(eachRune(isPunctuation), isolated, false)}, nil
	case "Metaspace":
		return metaspace(c)
	}
	return nil, unsupported("the pre-tokenizer %.40q", c.Type)
}

// metaspace writes a mark for each space, and at the start, as SentencePiece does.
func metaspace(c *component) ([]splitter, error) {
	if utf8.RuneCountInString(c.Replacement) != 1 {
		return nil, fmt.Errorf("the replacement of Metaspace is %.40q, and not one character", c.Replacement)
	}
	steps := []splitter{func(p piece) ([]string, error) {
		text := strings.ReplaceAll(p.text, " ", c.Replacement)
		if c.marksStart() && (p.atStart || c.PrependScheme != "first") {
			text = withPrefix(text, c.Replacement)
		}
		return []string{text}, nil
	}}
	if orTrue(c.Split) {
		mark, _ := utf8.DecodeRuneInString(c.Replacement)
		steps = append(steps, splitBy(eachRune(func(r rune) bool { return r == mark }), mergedWithNext, false))
	}
	return steps, nil
}

func (c *component) marksStart() bool { return orTrue(c.AddPrefixSpace) && c.PrependScheme != "never" }

func withPrefix(text, prefix string) string { return prefix + strings.TrimPrefix(text, prefix) }

// isPunctuation includes ASCII's symbols, such as $ and +.
func isPunctuation(c rune) bool {
	return inOldClass(c, unicode.P) || c < utf8.RuneSelf && unicode.IsSymbol(c)
}

// A finder returns where each match in a text starts and ends.
type finder func(text string) ([][]int, error)

func eachRune(matches func(rune) bool) finder {
	return func(text string) (found [][]int, _ error) {
		for i, c := range text {
			if matches(c) {
				found = append(found, []int{i, i + utf8.RuneLen(c)})
			}
		}
		return found, nil
	}
}

// A pattern is a regular expression or a plain text.
type pattern struct{ Regex, String string }

// Limits on a pattern. Those of published tokenizers need a lookahead, so they run by backtracking.
const (
	maxPatternBytes = 4 << 10
	maxMatchTime    = 5 * time.Second
)

func (p pattern) compile() (finder, error) {
	source := p.Regex + regexp2.Escape(p.String)
	if source == "" || len(source) > maxPatternBytes {
		return nil, fmt.Errorf("a pattern is empty, or longer than the limit of %d bytes", maxPatternBytes)
	}
	compiled, err := regexp2.Compile(source, regexp2.Multiline) // as in Oniguruma, which the reference uses
	if err != nil {
		return nil, unsupported("the pattern %.200q", source)
	}
	compiled.MatchTimeout = maxMatchTime
	return func(text string) ([][]int, error) {
		found, err := compiled.FindAllStringIndex(text, -1)
		if err != nil { // its message would quote all of the text
			return nil, fmt.Errorf("the tokenizer's pattern %.200q takes too much time or memory on this text", source)
		}
		return found, nil
	}, nil
}

// A behavior says what becomes of the matches at which a text is split.
type behavior string

const (
	removed            behavior = "Removed"
	isolated           behavior = "Isolated"
	contiguous         behavior = "Contiguous"
	mergedWithPrevious behavior = "MergedWithPrevious"
	mergedWithNext     behavior = "MergedWithNext"
)

func (b behavior) check() error {
	switch b {
	case removed, isolated, contiguous, mergedWithPrevious, mergedWithNext:
		return nil
	}
	return unsupported("the behavior %.40q", b)
}

// joins reports whether two neighbouring stretches are one part, given whether each is a match.
func (b behavior) joins(previous, next bool) bool {
	return b == contiguous && previous == next ||
		b == mergedWithPrevious && !previous && next || b == mergedWithNext && previous && !next
}

// splitBy cuts a text into matches and the stretches between them. With invert, those swap roles.
func splitBy(find finder, b behavior, invert bool) splitter {
	return func(p piece) (parts []string, err error) {
		found, err := find(p.text)
		start, at, previous := 0, 0, false // the last part is p.text[start:at]
		add := func(end int, isMatch bool) {
			switch {
			case end == at:
				return
			case b == removed && isMatch:
			case len(parts) > 0 && b.joins(previous, isMatch):
				parts[len(parts)-1] = p.text[start:end]
			default:
				start, parts = at, append(parts, p.text[at:end])
			}
			at, previous = end, isMatch
		}
		for _, match := range found {
			add(match[0], invert)
			add(match[1], !invert)
		}
		add(len(p.text), invert)
		return parts, err
	}
}
