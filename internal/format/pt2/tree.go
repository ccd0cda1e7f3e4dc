package pt2

import (
	"encoding/json"
	"errors"
	"fmt"
)

// A Tree is how a function's flat list of inputs or outputs nests in tuples, lists and dicts: PyTorch's TreeSpec.
type Tree struct {
	Type     string // "" for a leaf
	Context  json.RawMessage
	Children []Tree `json:"children_spec"`
}

func parseTree(text string) (Tree, error) {
	const protocol = "1"
	pair, err := decoded[[]json.RawMessage]([]byte(text))
	if err != nil || len(pair) != 2 {
		return Tree{}, errors.New("the structure of its inputs or outputs is damaged")
	}
	if string(pair[0]) != protocol {
		return Tree{}, fmt.Errorf("its TreeSpec has version %.20s, and tc reads version %s", pair[0], protocol)
	}
	return decoded[Tree](pair[1])
}

// Keys names the children of a dict, or of a class such as the outputs of transformers. For others it is nil.
func (t Tree) Keys() []string {
	context, _ := decoded[string](t.Context) // JSON inside JSON
	if keys, err := decoded[[]string]([]byte(context)); err == nil && len(keys) == len(t.Children) {
		return keys
	}
	return nil
}

// Leaves counts the values in the tree.
func (t Tree) Leaves() (count int) {
	if t.Type == "" {
		return 1
	}
	for _, child := range t.Children {
		count += child.Leaves()
	}
	return count
}
