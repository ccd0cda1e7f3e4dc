package tokenizer

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/unicode/rangetable"
)

// A normalizer rewrites a text before it is split.
type normalizer func(text string) (string, error)

// maxGrowth limits how many times longer the normalizers may make a text. NFKD can reach 11.
const maxGrowth = 64

func (t *Tokenizer) normalize(text string) (_ string, err error) {
	limit := maxGrowth * len(text)
	for _, step := range t.normalizers {
		if text, err = step(text); err != nil {
			return "", err
		}
		if len(text) > limit {
			return "", fmt.Errorf("the tokenizer makes the text more than the limit of %d times as long", maxGrowth)
		}
	}
	return text, nil
}

var forms = map[string]norm.Form{"NFC": norm.NFC, "NFD": norm.NFD, "NFKC": norm.NFKC, "NFKD": norm.NFKD}

func normalizerOf(c *component) (normalizer, error) {
	if len(c.Prepend)+len(c.Content) > maxGrowth {
		return nil, fmt.Errorf("the normalizer %.40q writes more than the limit of %d bytes", c.Type, maxGrowth)
	}
	var rewrite func(string) string
	switch c.Type {
	case "NFC", "NFD", "NFKC", "NFKD":
		rewrite = forms[c.Type].String
	case "Lowercase":
		rewrite = lowercase
	case "StripAccents":
		rewrite = func(text string) string { return without(text, unicode.M) }
	case "BertNormalizer":
		rewrite = c.normalizeForBERT
	case "Strip":
		rewrite = c.strip
	case "Prepend":
		rewrite = c.prepend
	case "Precompiled":
		table, err := parseCharMap(c.CharMap)
		if err != nil {
			return nil, err
		}
		rewrite = table.apply
	case "Replace":
		return replacer(c.Pattern, c.Content)
	default:
		return nil, unsupported("the normalizer %.40q", c.Type)
	}
	return func(text string) (string, error) { return rewrite(text), nil }, nil
}

// lowercase takes each letter by itself, so a closing Σ becomes σ. Only İ becomes two.
func lowercase(text string) string { return strings.ToLower(strings.ReplaceAll(text, "İ", "i\u0307")) }

// oldUnicode is the characters that the reference knows as marks, controls and punctuation. It takes any later
// one for a letter.
var oldUnicode = rangetable.Assigned("8.0.0")

// reclassed gives each character whose class has changed since then another of its old class.
var reclassed = map[rune]rune{0x166d: '.', 0x1734: 0x301, 0x1885: 'a', 0x1886: 'a', 0xa9bd: 0x903, 0x111c9: '.'}

func inOldClass(c rune, classes ...*unicode.RangeTable) bool {
	return unicode.In(cmp.Or(reclassed[c], c), classes...) && unicode.Is(oldUnicode, c)
}

func without(text string, class *unicode.RangeTable) string {
	return strings.Map(func(c rune) rune {
		if inOldClass(c, class) {
			return -1
		}
		return c
	}, text)
}

func (c *component) strip(text string) string {
	if c.StripLeft {
		text = strings.TrimLeftFunc(text, unicode.IsSpace)
	}
	if c.StripRight {
		text = strings.TrimRightFunc(text, unicode.IsSpace)
	}
	return text
}

func (c *component) prepend(text string) string {
	if text == "" {
		return ""
	}
	return c.Prepend + text
}

func replacer(p pattern, content string) (normalizer, error) {
	if p.Regex == "" && p.String != "" {
		return func(text string) (string, error) { return strings.ReplaceAll(text, p.String, content), nil }, nil
	}
	find, err := p.compile()
	return func(text string) (string, error) {
		found, err := find(text)
		var out strings.Builder
		at := 0
		for _, match := range found {
			out.WriteString(text[at:match[0]] + content)
			at = match[1]
		}
		return out.String() + text[at:], err
	}, err
}

// ideographs are the characters that BERT takes for words by themselves.
var ideographs = &unicode.RangeTable{
	R16: []unicode.Range16{{Lo: 0x3400, Hi: 0x4dbf, Stride: 1}, {Lo: 0x4e00, Hi: 0x9fff, Stride: 1},
		{Lo: 0xf900, Hi: 0xfaff, Stride: 1}},
	R32: []unicode.Range32{{Lo: 0x20000, Hi: 0x2a6df, Stride: 1}, {Lo: 0x2a700, Hi: 0x2b81f, Stride: 1},
		{Lo: 0x2b920, Hi: 0x2ceaf, Stride: 1}, {Lo: 0x2f800, Hi: 0x2fa1f, Stride: 1}},
}

func (c *component) normalizeForBERT(text string) string {
	var out strings.Builder
	for _, r := range text {
		isControl := inOldClass(r, unicode.Cc, unicode.Cf, unicode.Co) && r != '\t' && r != '\n' && r != '\r'
		switch {
		case c.CleanText && (isControl || r == unicode.ReplacementChar):
		case c.CleanText && unicode.IsSpace(r):
			out.WriteByte(' ')
		case c.ChineseApart && unicode.Is(ideographs, r):
			out.WriteString(" " + string(r) + " ")
		default:
			out.WriteRune(r)
		}
	}
	text = out.String()
	if c.StripAccents == nil && c.Lowercase || c.StripAccents != nil && *c.StripAccents {
		text = without(norm.NFD.String(text), unicode.Mn)
	}
	if c.Lowercase {
		text = lowercase(text)
	}
	return text
}
