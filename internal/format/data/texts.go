package data

// This file is data.texts and data.completions: a table whose rows become tokens, padded to one length.

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize/english"

	"tc/internal/format/tokenizer"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/internal/program"
)

// ignored is the y of a token that is not to be predicted. cross_entropy skips it by default.
const ignored = -100

// tokenBytes is the size of a spooled token.
const tokenBytes = 4

// A textSource keeps each row's tokens without padding, and pads them as it fills a batch.
type textSource struct {
	*fileSource
	file    rowFile
	names   []string // of the columns that are read: the text or the prompt, and then what y comes from, if anything
	width   int      // the tokens of a full row
	padding int32

	rows    []textRow // of the chosen part
	tokens  *io.SectionReader
	scratch []byte
	order   passOrder
}

// A textRow says where a row's tokens are. A completion has one more than its length, since y is one token later.
type textRow struct {
	start  int64   // in bytes
	place  int32   // its line or row in the file
	length int32   // of x, without padding
	given  int32   // of a completion: the prompt's tokens
	target float64 // of a text
}

func (s *fileSource) openTexts() (Source, error) {
	t := &textSource{fileSource: s, names: []string{s.spec.Text}}
	if err := t.checkFields(); err != nil {
		return nil, fmt.Errorf("%s: %w", s.spec.Path, err)
	}
	file, err := s.openFile(s.spec.Path)
	if err != nil {
		return nil, err
	}
	by := tokenizer.Bytes()
	if s.spec.Tokenizer != "" {
		if by, err = tokenizer.Open(s.spec.Tokenizer); err != nil {
			return nil, err
		}
	}
	if t.file, err = s.openRows(file); err != nil {
		return nil, s.inFile(err)
	}
	classes, dropped, err := t.survey()
	if err != nil {
		return nil, s.inFile(err)
	}
	if err := s.choosePart(); err != nil {
		return nil, err
	}
	if err := t.tokenize(by, classes, dropped); err != nil {
		return nil, s.inFile(err)
	}
	return t, nil
}

func (t *textSource) completes() bool { return t.spec.Format == program.Completions }

func (t *textSource) checkFields() error {
	if t.completes() {
		t.names = append(t.names, t.spec.Target)
	}
	for _, f := range t.fields {
		switch {
		case !t.spec.HasLength(f.Name) && t.spec.Target == "":
			return errors.New("the block asks for y, but the source has no `target`")
		case !t.spec.HasLength(f.Name) && f.Shape[1:].Elements() != 1:
			return fmt.Errorf("the target is one column, but input y is %v", f.Type)
		case !t.spec.HasLength(f.Name):
			t.names = append(t.names, t.spec.Target)
		case len(f.Shape) != 2 || f.Shape[1] != cmp.Or(t.width, f.Shape[1]):
			return fmt.Errorf("input %s is %v, but tokens and masks all have one shape, [batch, length]",
				f.Name, f.Type)
		case f.Name != "mask" && f.DType != tensor.I32:
			return fmt.Errorf("input %s is %v, but tokens are i32", f.Name, f.Type)
		default:
			t.width = f.Shape[1]
		}
	}
	if t.width == 0 {
		return errors.New("the block has no input x for the tokens")
	}
	return nil
}

func (t *textSource) hasTarget() bool { return !t.completes() && len(t.names) > 1 }

var errNoText = errors.New(`is a missing value; fill it in, or give missing = "drop"`)

// eachRow visits the rows that are not dropped for a missing value, and counts the others.
func (t *textSource) eachRow(visit func(record) error) (dropped int, err error) {
	err = t.file.each(t.names, func(r record) error {
		if t.hasTarget() {
			r.cells[1] = strings.TrimFunc(r.cells[1], isPadding)
		}
		for i, cell := range r.cells {
			isTarget := t.hasTarget() && i == 1
			switch lacks := isTarget && isMissing(cell) || cell == ""; {
			case lacks && t.spec.Missing == program.DropMissing:
				dropped++
				return nil
			case lacks:
				return t.fault(r, i, errNoText)
			case !utf8.ValidString(cell) || t.spec.Encoding != "" && strings.ContainsRune(cell, utf8.RuneError):
				return t.fault(r, i, errors.New("could not be decoded; "+encodingHint))
			}
		}
		return visit(r)
	})
	return dropped, err
}

func (t *textSource) fault(r record, column int, problem error) error {
	return fmt.Errorf("%s %d, column %q: %s %w", t.file.unit(), r.line, t.names[column], quoteCell(r.cells[column]),
		problem)
}

// survey is the first pass. It counts the rows, and finds the classes of the whole file.
func (t *textSource) survey() (named *classes, dropped int, err error) {
	targets := newTally()
	targets.unit = t.file.unit()
	dropped, err = t.eachRow(func(r record) error {
		if t.length++; t.length > maxTextRows {
			return fmt.Errorf("there are more than the limit of %d rows", maxTextRows)
		}
		if t.hasTarget() {
			if err := targets.add(r.cells[1], r.line); err != nil {
				return t.fault(r, 1, err)
			}
		}
		return nil
	})
	if err == nil && t.hasTarget() {
		named, err = t.Schema.classesFor(t.spec.Path, targets)
	}
	return named, dropped, err
}

// maxTextRows bounds the list of rows, which is in memory.
const maxTextRows = 1 << 26

// tokenize is the second pass. It spools the tokens of the chosen part.
func (t *textSource) tokenize(by *tokenizer.Tokenizer, named *classes, dropped int) error {
	if t.width <= len(by.Opening)+len(by.Closing) {
		return fmt.Errorf("a row of %d tokens has no room for text beside the special tokens", t.width)
	}
	encoder, tokens := by.NewEncoder(), t.newSpool()
	t.padding, t.scratch = by.Padding, make([]byte, tokenBytes*(t.width+1))
	var ids []int32
	number, cut, lost := -1, 0, 0
	_, err := t.eachRow(func(r record) (err error) {
		if number++; number < t.first || number >= t.first+t.length {
			return nil
		}
		row, wasCut := textRow{start: tokens.size, place: int32(r.line)}, false
		if ids, wasCut, err = t.encode(encoder, ids[:0], r, &row); err != nil {
			return fmt.Errorf("%s %d: %w", t.file.unit(), r.line, err)
		}
		if t.hasTarget() {
			if row.target, err = t.targetOf(r.cells[1], named); err != nil {
				return t.fault(r, 1, err)
			}
		}
		if t.completes() && max(row.given, 1) > row.length {
			lost++
			return nil
		}
		if wasCut {
			cut++
		}
		t.rows = append(t.rows, row)
		return binary.Write(tokens, le, ids)
	})
	if err != nil {
		return err
	}
	t.first, t.length = 0, len(t.rows)
	t.describe(cut, lost, dropped, named)
	if t.Batches() == 0 {
		return fmt.Errorf("%s too few for a batch, since %d leave no room for a completion in %d tokens",
			english.Plural(t.length, "row is", "rows are"), lost, t.width)
	}
	t.tokens, err = tokens.finish()
	return err
}

// encode appends a row's tokens, cut to fit, and fills in its lengths.
func (t *textSource) encode(
	by *tokenizer.Encoder, ids []int32, r record, row *textRow,
) (_ []int32, cut bool, err error) {
	ids = append(ids, by.Opening...)
	if ids, err = by.Append(ids, t.spec.Prefix+r.cells[0]+t.spec.Separator); err != nil {
		return nil, false, err
	}
	if !t.completes() {
		room := t.width - len(by.Closing)
		cut, ids = len(ids) > room, append(ids[:min(len(ids), room)], by.Closing...)
		row.length = int32(len(ids))
		return ids, cut, nil
	}
	row.given = int32(len(ids))
	ids, err = by.Append(ids, r.cells[1]+t.spec.End)
	ids = append(ids, by.Closing...) // a completion that is cut has not ended, so it loses these
	cut, ids = len(ids) > t.width+1, ids[:min(len(ids), t.width+1)]
	row.length = int32(len(ids) - 1)
	return ids, cut, err
}

func (t *textSource) targetOf(cell string, named *classes) (v float64, err error) {
	if named != nil {
		v, err = named.number(cell)
	} else if n := readNumber(cell); n.marks&point == 0 || n.isAmbiguous() && strings.Contains(cell, ",") {
		err = errors.New("is not a plain number, as the other targets are")
	} else {
		v = n.withPoint
	}
	y := t.fields[slices.IndexFunc(t.fields, func(f graph.Field) bool { return f.Name == "y" })]
	return v, cmp.Or(err, checkFits(v, y))
}

func (t *textSource) describe(cut, lost, dropped int, named *classes) {
	part := partPhrases[t.spec.Part]
	text := fmt.Sprintf("%s: %s%s, %d cut to %d tokens", t.spec.Path, english.Plural(t.length, "row", ""), part,
		cut, t.width)
	if lost > 0 {
		text += fmt.Sprintf("; left out %s whose completion would be cut off whole", english.Plural(lost, "row", ""))
	}
	if dropped > 0 {
		text += fmt.Sprintf("; dropped %s of the file with a missing value", english.Plural(dropped, "row", ""))
	}
	if named != nil && t.spec.Part != program.HoldoutPart {
		text += "; the classes are " + listNames(named.names)
	}
	t.notes = append(t.notes, text)
	differs := func(r textRow) bool { return r.target != t.rows[0].target }
	if t.hasTarget() && part != "" && t.length >= leastForOneTarget && !slices.ContainsFunc(t.rows, differs) {
		t.warnOfOneTarget()
	}
}

func (t *textSource) Fill(k int, buffers [][]byte) (int, error) {
	rows := t.rowsOf(k)
	for i := range rows {
		row := &t.rows[t.recordIn(&t.order, k, i)]
		ids, err := t.tokensOf(row)
		if err != nil {
			return 0, fmt.Errorf("%s: reading its tokens from the temporary file: %w", t.spec.Path, err)
		}
		for j, f := range t.fields {
			size := f.Bytes() / t.batch
			t.write(tensor.Tensor{Type: f.Type, Data: buffers[j][i*size : (i+1)*size]}, f.Name, row, ids)
		}
	}
	return rows, nil
}

func (t *textSource) tokensOf(row *textRow) (ids []int32, err error) {
	stored := t.scratch[:tokenBytes*row.length]
	if t.completes() {
		stored = t.scratch[:len(stored)+tokenBytes]
	}
	if len(stored) > 0 {
		_, err = t.tokens.ReadAt(stored, row.start)
	}
	return tensor.As[int32](stored), err
}

// write fills one row of a field.
func (t *textSource) write(out tensor.Tensor, field string, row *textRow, ids []int32) {
	if !t.spec.HasLength(field) {
		out.Set(0, row.target)
		return
	}
	for i := range t.width {
		inside, v := i < int(row.length), int32(0)
		switch {
		case field == "mask" && inside:
			v = 1
		case field == "x" && inside:
			v = ids[i]
		case field == "x":
			v = t.padding
		case field == "y" && inside && i+1 >= int(row.given):
			v = ids[i+1]
		case field == "y":
			v = ignored
		}
		out.Set(i, float64(v))
	}
}

func (t *textSource) Where(k, row int) string {
	record := t.recordIn(&passOrder{}, k, row) // t.order belongs to the goroutine that fills
	return fmt.Sprintf("%s, %s %d", t.spec.Path, t.file.unit(), t.rows[record].place)
}

func (t *textSource) Fingerprint() (uint32, error) {
	sum := crc32.NewIEEE()
	for _, row := range t.rows {
		_ = binary.Write(sum, le, []uint64{uint64(row.length), uint64(row.given), math.Float64bits(row.target)})
	}
	err := addSample(sum, t.tokens)
	return sum.Sum32(), err
}
