package program

import "tc/internal/base/diag"

// A Source describes data without opening it.
type Source struct {
	Format    SourceFormat
	Path      string // resolved against the .tl file or the working directory; for IDX, the images
	Labels    string // IDX
	Target    string // CSV: a column's name, or its position from 0 in decimal if ByNumber
	ByNumber  bool
	Tokenizer string // Text: the path of a tokenizer.json, or "" for bytes
	Header    *bool  // CSV: nil to tell it from the file
	Delimiter string // CSV: one character, or "" to tell it from the file; " " is any run of spaces and tabs
	Decimal   string // CSV: "." or ",", or "" to tell it from each column
	Encoding  string // CSV and Text: "" is UTF-8, or what a byte-order mark says
	DType     string // Tokens: of a file without a header, as NumPy names it; "" is uint16
	Holdout   float64
	Shuffle   bool
	Part      Part
	Span      diag.Span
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
)

// A Part is which rows of its file a source gives.
type Part int

// The parts.
const (
	Whole Part = iota
	TrainPart
	HoldoutPart
)
