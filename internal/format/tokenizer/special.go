package tokenizer

// This file finds the special tokens that a model expects around a text, and after it as padding.

import (
	"encoding/json"
	"fmt"
	"slices"
)

// A namedID is written ["[CLS]", 101].
type namedID int32

func (n *namedID) UnmarshalJSON(text []byte) error {
	return json.Unmarshal(text, &[2]any{new(string), (*int32)(n)})
}

// paddingNames are the usual names of the token that pads, for a file that does not say which it is.
var paddingNames = []string{"[PAD]", "<pad>", "<|pad|>"}

func (t *Tokenizer) readSpecial(f *file) error {
	for _, c := range flatten(f.PostProcessor) {
		opening, closing := c.template()
		t.Opening, t.Closing = append(opening, t.Opening...), append(t.Closing, closing...)
	}
	for _, token := range f.AddedTokens {
		if slices.Contains(paddingNames, token.Content) {
			t.Padding = token.ID
		}
	}
	if f.Padding != nil {
		t.Padding = f.Padding.ID
	}
	for _, id := range slices.Concat(t.Opening, t.Closing, []int32{t.Padding}) {
		if id < 0 || int(id) >= t.Size() {
			return fmt.Errorf("the special token %d is not in the vocabulary", id)
		}
	}
	return nil
}

// template returns what a post-processor puts before and after a single text.
func (c *component) template() (opening, closing []int32) {
	if c.Type == "BertProcessing" || c.Type == "RobertaProcessing" {
		return []int32{int32(c.CLS)}, []int32{int32(c.SEP)}
	}
	side := &opening
	for _, item := range c.Single {
		if item.SpecialToken == nil { // the text itself
			side = &closing
		} else if len(*side) < maxSteps {
			*side = append(*side, c.SpecialTokens[item.SpecialToken.ID].IDs...)
		}
	}
	return opening, closing
}
