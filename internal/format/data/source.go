// Package data turns files into batches. A batch is a pure function of its number, so a resumed
// run, or one rank among several, asks for the batches it needs and keeps no place in the data.
package data

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"tc/internal/ir/graph"
	"tc/internal/program"
)

// A Source gives the batches of one block. It is not safe for concurrent use, but for Where.
type Source interface {
	// Rows is the number of rows in one pass.
	Rows() int
	// Batches is the number of batches in one pass. Only in evaluation is a short last one counted.
	Batches() int
	// Fill writes batch k into one buffer per field, each large enough for a full batch, and
	// returns its rows. After the last batch of a pass comes the first of the next.
	// Except to decode images, it allocates nothing.
	Fill(k int, buffers [][]byte) (rows int, err error)
	// Where says where a row of batch k came from, such as "digits.csv, line 12".
	Where(k, row int) string
	// Notes are lines for the user, on what was read and what was in doubt.
	Notes() []string
	// Fingerprint changes if the data does. Of a large file it sees the size and a sample.
	Fingerprint() (uint32, error)
	io.Closer
}

// Options say how a block reads its source.
type Options struct {
	Training bool // shuffle if the source asks for it, and drop a short last batch
	Seed     uint64
	Schema   *Schema // shared by the sources of a program; nil for one of the source's own
}

// Open checks the source's files against a block's fields, and readies them for reading.
func Open(spec *program.Source, fields []graph.Field, options Options) (Source, error) {
	if err := checkFields(spec, fields); err != nil {
		return nil, err
	}
	if options.Schema == nil {
		options.Schema = &Schema{}
	}
	s := &fileSource{spec: spec, fields: fields, Options: options, batch: fields[0].Shape[0]}
	open, known := formats[spec.Format]
	if !known {
		return nil, fmt.Errorf("unknown data format %q", spec.Format)
	}
	source, err := open(s)
	if err != nil {
		return nil, errors.Join(blameKind(spec, err), s.Close())
	}
	return source, nil
}

var formats = map[program.SourceFormat]func(*fileSource) (Source, error){
	program.Arrays:      byColumns((*fileSource).openArrays),
	program.CSV:         byColumns((*fileSource).openCSV),
	program.PlainText:   byColumns((*fileSource).openText),
	program.Tokens:      byColumns((*fileSource).openTokens),
	program.IDX:         byColumns((*fileSource).openIDX),
	program.Images:      (*fileSource).openImages,
	program.Texts:       (*fileSource).openTexts,
	program.Completions: (*fileSource).openTexts,
}

// byColumns opens a format that only has to set a source's columns and its length.
func byColumns(open func(*fileSource) error) func(*fileSource) (Source, error) {
	return func(s *fileSource) (Source, error) {
		if err := open(s); err != nil {
			return nil, err
		}
		return s, s.choosePart()
	}
}

func checkFields(spec *program.Source, fields []graph.Field) error {
	if len(fields) == 0 {
		return fmt.Errorf("%s: the block has no input to read it into", spec.Path)
	}
	for _, f := range fields {
		if len(f.Shape) == 0 || f.Shape.Elements() == 0 || f.Shape[0] != fields[0].Shape[0] {
			return fmt.Errorf("%s: input %s is %v, but inputs must have the same first axis, and no empty one",
				spec.Path, f.Name, f.Type)
		}
		if names := spec.Fields(); names != nil && !slices.Contains(names, f.Name) {
			return fmt.Errorf("%s: data.%s has the fields %s, but the block asks for %s",
				spec.Path, spec.Format, english.WordSeries(names, "and"), f.Name)
		}
	}
	return nil
}

// A fileSource reads records: the rows of a table, or the tokens of a sequence. A row of a batch
// is one row of a table, or a window on a sequence.
type fileSource struct {
	Options
	spec    *program.Source
	fields  []graph.Field
	batch   int
	columns []*column // one for each field
	open    []io.Closer
	notes   []string

	first, length int         // the records of the chosen part
	window        int         // the tokens of a row; 0 for a table
	lines         io.ReaderAt // of a CSV file: each record's line, as a uint64
}

// heldOut is how many of some records are held out.
func (s *fileSource) heldOut(records int) int {
	// The factor keeps 0.07 of 100 rows at 7, though the product in floating point is above it.
	return int(math.Ceil(float64(records) * s.spec.Holdout * (1 - 1e-15)))
}

// choosePart narrows the records to the training or the held-out part.
func (s *fileSource) choosePart() error {
	switch held := s.heldOut(s.length); s.spec.Part {
	case program.TrainPart:
		s.length -= held
	case program.HoldoutPart:
		s.first, s.length = s.length-held, held
	}
	return s.checkEnough()
}

// partPhrases follow a count of rows.
var partPhrases = map[program.Part]string{program.TrainPart: " to train on", program.HoldoutPart: " held out"}

// checkEnough refuses a part that cannot fill a batch.
func (s *fileSource) checkEnough() error {
	part := map[program.Part]string{
		program.Whole: "it", program.TrainPart: "its training part",
		program.HoldoutPart: fmt.Sprintf("its held-out part (holdout = %v)", s.spec.Holdout),
	}[s.spec.Part]
	switch {
	case s.Batches() > 0:
		return nil
	case s.window > 0 && s.Rows() == 0:
		return fmt.Errorf("%s: %s has %d tokens, and one row needs %d", s.spec.Path, part, s.length, s.window+1)
	case s.Rows() == 0:
		return fmt.Errorf("%s: %s has no rows", s.spec.Path, part)
	}
	return fmt.Errorf("%s: %s has %d rows, fewer than one batch of %d", s.spec.Path, part, s.Rows(), s.batch)
}

func (s *fileSource) Notes() []string { return s.notes }

func (s *fileSource) Fingerprint() (uint32, error) {
	sum := crc32.NewIEEE()
	for _, c := range s.columns {
		if err := addSample(sum, c.data); err != nil {
			return 0, fmt.Errorf("%s: %w", c.name, err)
		}
	}
	return sum.Sum32(), nil
}

// addSample writes the size of some data to a checksum, and pieces of it.
func addSample(sum io.Writer, data *io.SectionReader) error {
	const pieces, pieceBytes = 256, 256 << 10 // evenly spread; they cover up to 64 MiB whole
	size, buffer := data.Size(), make([]byte, scratchBytes)
	_, _ = fmt.Fprint(sum, size)
	for at := int64(0); at < size; at += max(pieceBytes, size/pieces) {
		if _, err := io.CopyBuffer(sum, io.NewSectionReader(data, at, pieceBytes), buffer); err != nil {
			return err
		}
	}
	return nil
}

func (s *fileSource) shuffled() bool { return s.Training && s.spec.Shuffle }

func (s *fileSource) Rows() int {
	if s.window > 0 {
		return max(s.length-1, 0) / s.window
	}
	return s.length
}

func (s *fileSource) Batches() int {
	// Windows at random offsets overlap, so one is enough to fill a batch.
	if !s.Training || s.window > 0 && s.shuffled() && s.Rows() < s.batch {
		return (s.Rows() + s.batch - 1) / s.batch
	}
	return s.Rows() / s.batch
}

// record is where a row of batch k starts.
func (s *fileSource) record(k, row int) int {
	pass, place := k/s.Batches(), k%s.Batches()*s.batch+row
	switch {
	case !s.shuffled():
		return s.first + place*max(s.window, 1)
	case s.window > 0:
		return s.first + below(s.length-s.window, hash(s.Seed, k, row))
	}
	return s.first + permute(place, s.length, hash(s.Seed, pass))
}

func (s *fileSource) rowsOf(k int) int {
	if s.Training {
		return s.batch
	}
	return min(s.batch, s.Rows()-k%s.Batches()*s.batch)
}

func (s *fileSource) Fill(k int, buffers [][]byte) (int, error) {
	rows := s.rowsOf(k)
	run := rows // of rows that lie end to end in the file
	if s.shuffled() {
		run = 1
	}
	for row := 0; row < rows; row += run {
		record := s.record(k, row)
		for i, c := range s.columns {
			if err := c.read(buffers[i][row*c.rowBytes:(row+run)*c.rowBytes], record); err != nil {
				return 0, err
			}
		}
	}
	return rows, nil
}

func (s *fileSource) Where(k, row int) string {
	record := s.record(k, row)
	if s.window > 0 {
		return fmt.Sprintf("%s, the window at token %d", s.spec.Path, record)
	}
	if s.lines != nil {
		var line [8]byte
		if _, err := s.lines.ReadAt(line[:], int64(record)*8); err == nil {
			return fmt.Sprintf("%s, line %d", s.spec.Path, le.Uint64(line[:]))
		}
	}
	return fmt.Sprintf("%s, row %d", s.spec.Path, record)
}

func (s *fileSource) Close() (err error) {
	for _, c := range s.open {
		err = errors.Join(err, c.Close())
	}
	s.open = nil
	return err
}

// openFile opens a file for as long as the source is open.
func (s *fileSource) openFile(path string) (*io.SectionReader, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w", path, errors.Unwrap(err))
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is a folder, a pipe or a device, but data.%s needs a file", path, s.spec.Format)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	s.open = append(s.open, f)
	return io.NewSectionReader(f, 0, info.Size()), nil
}

// unpacked is the content of a gzip file, or else the file itself.
func (s *fileSource) unpacked(file *io.SectionReader) (*io.SectionReader, error) {
	if !bytes.HasPrefix(peek(file, len(gzipMagic)), []byte(gzipMagic)) {
		return file, nil
	}
	content, err := gzip.NewReader(rest(file, 0))
	if err == nil {
		file, err = s.spoolFrom(content)
	}
	if err != nil {
		return nil, fmt.Errorf("unpacking it: %w", err)
	}
	return file, nil
}

// inFile puts the file's name before an error, which may start with a place. It returns nil for nil.
func (s *fileSource) inFile(err error) error {
	if err == nil {
		return nil
	}
	if word, _, _ := strings.Cut(err.Error(), " "); word == "line" || word == "row" || word == "item" {
		return fmt.Errorf("%s, %w", s.spec.Path, err)
	}
	return fmt.Errorf("%s: %w", s.spec.Path, err)
}

// peek returns up to n bytes from the start of a file. A later read reports any failure.
func peek(file *io.SectionReader, n int) []byte {
	head := make([]byte, n)
	n, _ = file.ReadAt(head, 0)
	return head[:n]
}

// rest is the part of a file from offset on, with a position of its own.
func rest(file *io.SectionReader, offset int64) *io.SectionReader {
	return io.NewSectionReader(file, offset, file.Size()-offset)
}
