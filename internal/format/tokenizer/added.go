package tokenizer

import (
	"slices"
	"strings"
	"unicode"
)

// An addedToken, such as <|endoftext|>, is matched in a text before the text is split into words.
type addedToken struct {
	ID         int32  `json:"id"`
	Content    string `json:"content"`
	Normalized bool   `json:"normalized"`
	SingleWord bool   `json:"single_word"`
	StripLeft  bool   `json:"lstrip"`
	StripRight bool   `json:"rstrip"`
}

type addedTokens struct {
	byContent map[string]*addedToken
	lengths   [256][]int // of those that start with each byte, in ascending order
	longest   int
}

func (a *addedTokens) add(content string, token *addedToken) {
	if a.byContent == nil {
		a.byContent = map[string]*addedToken{}
	}
	a.byContent[content], a.longest = token, max(a.longest, len(content))
	lengths := &a.lengths[content[0]]
	if i, found := slices.BinarySearch(*lengths, len(content)); !found {
		*lengths = slices.Insert(*lengths, i, len(content))
	}
}

// cut splits a text around its leftmost added token, the longest of those that start there.
func (a *addedTokens) cut(text string) (before string, token *addedToken, after string) {
	for i := range len(text) {
		for _, n := range slices.Backward(a.lengths[text[i]]) {
			token = a.byContent[text[i:min(i+n, len(text))]]
			if token == nil {
				continue
			}
			before, after = text[:i], text[min(i+n, len(text)):]
			if token.StripLeft {
				before = strings.TrimRightFunc(before, unicode.IsSpace)
			}
			if token.StripRight {
				after = strings.TrimLeftFunc(after, unicode.IsSpace)
			}
			return before, token, after
		}
	}
	return text, nil, ""
}
