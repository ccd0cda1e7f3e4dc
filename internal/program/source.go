package program

import "tc/internal/base/diag"

// A Source describes data without opening it.
type Source struct {
	Format    SourceFormat
	Path      string // resolved against the .tl file or the working directory; for IDX, the images
	Labels    string // IDX
	Target    string // CSV: a column's name, or its position from 0 in decimal if ByNumber. Otherwise the column of y
	ByNumber  bool
	Tokenizer string // the path of a tokenizer.json, or "" for bytes
	Header    *bool  // CSV: nil to tell it from the file
	Delimiter string // CSV: one character, or "" to tell it from the file; " " is any run of spaces and tabs
	Decimal   string // CSV: "." or ",", or "" to tell it from each column
	Encoding  string // "" is UTF-8, or what a byte-order mark says
	DType     string // Tokens: of a file without a header, as NumPy names it; "" is uint16
	Holdout   float64
	Shuffle   bool
	Part      Part
	Span      diag.Span

	Columns []Column // CSV: those of x; nil for all but the target
	Missing Missing  // CSV, Texts and Completions

	Height, Width int // Images

	// Texts and Completions:
	Text                   string // the column of the text, or of the prompt
	Prefix, Separator, End string // written before the prompt, after it, and after the completion
	Lengths                []int  // to which a batch may be padded, in ascending order; nil for the declared one alone
}

// A Column is a name, or a position from 0 in decimal if ByNumber.
type Column struct {
	Name     string
	ByNumber bool
}

// A Missing says what becomes of a missing value. The zero one makes it an error.
type Missing string

// The other choices.
const (
	DropMissing   Missing = "drop"
	NaNForMissing Missing = "nan"
)

// Fields are the inputs that a block may take from the source, or nil if its file names them.
func (s *Source) Fields() []string {
	switch s.Format {
	case Arrays:
		return nil
	case Texts, Completions:
		return []string{"x", "mask", "y"}
	}
	return []string{"x", "y"}
}

// HasLength reports whether a field's second axis is the length to which rows are padded.
func (s *Source) HasLength(field string) bool {
	return s.Format == Completions || s.Format == Texts && field != "y"
}

// A SourceFormat is a function of the `data` module.
type SourceFormat string

// The formats.
const (
	Arrays    SourceFormat = "arrays"
	CSV       SourceFormat = "csv"
	PlainText SourceFormat = "text"
	Tokens    SourceFormat = "tokens"
	IDX       SourceFormat = "idx"

	Images      SourceFormat = "images"
	Texts       SourceFormat = "texts"
	Completions SourceFormat = "completions"
)

// A Part is which rows of its file a source gives.
type Part int

// The parts.
const (
	Whole Part = iota
	TrainPart
	HoldoutPart
)
