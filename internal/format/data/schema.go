package data

import (
	"encoding/json"
	"fmt"
	"slices"
)

const schemaVersion = 1

// A Schema is what a program's tables and folders of images must agree on for one model to serve them all. The first
// file that is opened fills it, so open the training source first, or start from a saved schema.
// It is saved and restored as JSON.
type Schema struct {
	Classes  []string `json:"classes,omitempty"`  // the name of each class, where the target is text
	Features []string `json:"features,omitempty"` // the name of each column of x
	// Categories has the names in each column of x that is text, by its position in x.
	Categories map[int][]string `json:"categories,omitempty"`

	filled   bool   // a table has set the categories
	numbered string // a file whose classes are numbers
}

// IsEmpty reports whether there is nothing to save.
func (s *Schema) IsEmpty() bool { return s.Classes == nil && s.Features == nil && s.Categories == nil }

// plainSchema is a Schema without its JSON methods.
type plainSchema Schema

type storedSchema struct {
	Version int `json:"version"`
	*plainSchema
}

// MarshalJSON adds the format's version.
func (s Schema) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedSchema{schemaVersion, (*plainSchema)(&s)})
}

// UnmarshalJSON refuses another version of the format.
func (s *Schema) UnmarshalJSON(text []byte) error {
	stored := storedSchema{plainSchema: (*plainSchema)(s)}
	if err := json.Unmarshal(text, &stored); err != nil {
		return err
	}
	if stored.Version != schemaVersion {
		return fmt.Errorf("the class and column names are in version %d of their format; "+
			"this tc reads version %d", stored.Version, schemaVersion)
	}
	s.filled = s.Features != nil
	return nil
}

// arrange returns the columns in the order of the schema's features, if they have those names.
// Columns with quite other names are taken by position.
func (s *Schema) arrange(columns []int, header []string) ([]int, error) {
	if header == nil {
		return columns, nil
	}
	if s.Features == nil {
		for _, c := range columns {
			s.Features = append(s.Features, header[c])
		}
	}
	if len(s.Features) != len(columns) {
		return columns, nil
	}
	byName := map[string][]int{}
	for _, c := range columns {
		name := foldName(header[c])
		byName[name] = append(byName[name], c)
	}
	arranged, missing, moved := slices.Clone(columns), -1, false
	for i, feature := range s.Features {
		name := foldName(feature)
		if len(byName[name]) == 0 {
			missing = i
			continue
		}
		arranged[i], byName[name] = byName[name][0], byName[name][1:]
		moved = moved || arranged[i] != columns[i]
	}
	if missing >= 0 && moved {
		return nil, fmt.Errorf("its columns are in another order than the first file's, and none is called %q",
			s.Features[missing])
	}
	return arranged, nil
}
