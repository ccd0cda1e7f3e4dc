package tokenizer

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// A splitter returns the length in bytes of a text's first word. The text is not empty.
type splitter func(text string) int

// The parts of Llama 3's pattern before and after the one for digits, which is all that Qwen changes.
const (
	llamaBeforeDigits = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|`
	llamaAfterDigits  = `| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
)

// The patterns need a lookahead that package regexp lacks, so each is written out as a function.
var patterns = map[string]splitter{
	`'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`: gpt2Word,

	llamaBeforeDigits + `\p{N}{1,3}` + llamaAfterDigits: llamaWord(3),
	llamaBeforeDigits + `\p{N}` + llamaAfterDigits:      llamaWord(1),
}

func gpt2Word(text string) int {
	if n := contraction(text, func(a, b string) bool { return a == b }); n > 0 {
		return n
	}
	rest := strings.TrimPrefix(text, " ")
	for _, class := range [...]func(rune) bool{unicode.IsLetter, unicode.IsNumber, isSymbol} {
		if n := span(rest, class); n > 0 {
			return len(text) - len(rest) + n
		}
	}
	return spaces(text)
}

// llamaWord is the pattern of Llama 3, which takes three digits at a time, and of Qwen, one.
func llamaWord(digits int) splitter {
	return func(text string) int {
		if n := contraction(text, strings.EqualFold); n > 0 {
			return n
		}
		first, size := utf8.DecodeRuneInString(text)
		if unicode.IsNumber(first) {
			return span(firstRunes(text, digits), unicode.IsNumber)
		}
		if !isLineEnd(first) {
			if n := span(text[size:], unicode.IsLetter); n > 0 || unicode.IsLetter(first) {
				return size + n
			}
		}
		rest := strings.TrimPrefix(text, " ")
		if n := span(rest, isSymbol); n > 0 {
			return len(text) - len(rest) + n + span(rest[n:], isLineEnd)
		}
		if i := strings.LastIndexFunc(text[:span(text, unicode.IsSpace)], isLineEnd); i >= 0 {
			return i + 1
		}
		return spaces(text)
	}
}

// digitsApart separates numbers from other text: digit by digit, or whole.
func digitsApart(individual bool) splitter {
	return func(text string) int {
		first, size := utf8.DecodeRuneInString(text)
		isNumber := unicode.IsNumber(first)
		if isNumber && individual {
			return size
		}
		return span(text, func(c rune) bool { return unicode.IsNumber(c) == isNumber })
	}
}

func wholeText(text string) int { return len(text) }

// contraction is the length of the 's, 't, 're and so on that starts a text, or 0.
func contraction(text string, equal func(a, b string) bool) int {
	if text[0] != '\'' {
		return 0
	}
	for _, ending := range [...]string{"s", "t", "re", "ve", "m", "ll", "d"} {
		if letters := firstRunes(text[1:], len(ending)); equal(letters, ending) {
			return 1 + len(letters)
		}
	}
	return 0
}

// spaces takes a run of white space, but leaves the last of several to the word that follows.
func spaces(text string) int {
	n := span(text, unicode.IsSpace)
	if _, last := utf8.DecodeLastRuneInString(text[:n]); n < len(text) && n > last {
		return n - last
	}
	return n
}

func isSymbol(c rune) bool {
	return !unicode.IsLetter(c) && !unicode.IsNumber(c) && !unicode.IsSpace(c)
}
func isLineEnd(c rune) bool { return c == '\r' || c == '\n' }

// span is the length in bytes of the longest prefix of text whose characters are all in a class.
func span(text string, class func(rune) bool) int {
	return len(text) - len(strings.TrimLeftFunc(text, class))
}

func firstRunes(text string, n int) string {
	for i := range text {
		if n == 0 {
			return text[:i]
		}
		n--
	}
	return text
}
