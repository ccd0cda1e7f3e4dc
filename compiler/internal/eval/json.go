package eval

// This file is `read_json`, the objects that it returns, and `is_file`.

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"tc/internal/base/diag"
	"tc/internal/format/filekind"
	"tc/lang"
)

// maxJSONBytes leaves room for a config.json that names 21,000 classes.
const maxJSONBytes = 4 << 20

// An object is a JSON object. Its keys are its fields, and as a list it is its keys, sorted.
type object struct {
	path   string // of its file
	fields map[string]Value
	keys   []Value
}

// TypeName describes the value in messages.
func (o *object) TypeName() string { return "an object of " + o.path }

// member is `o.key` or `o["key"]`.
func (o *object) member(key string, at diag.Span) Value {
	v, ok := o.fields[key]
	if !ok {
		d := diag.Errorf(at, "%s has no field `%s`", o.TypeName(), key).
			WithNote(diag.Span{}, "`%q in OBJECT` tests for one that may be left out", key)
		panic(suggest(d, key, slices.Sorted(maps.Keys(o.fields)), "it has"))
	}
	return v
}

func readJSON(e *evaluator, c *call) Value {
	arg := c.match("path")[0]
	path := e.path(arg)
	text, err := readLimited(path)
	if err != nil {
		panic(diag.Errorf(arg.at, "cannot read %s: %v", path, err))
	}
	e.spend(len(text) / bytesReadPerStep)
	file := lang.NewSource(path, text)
	if !slices.ContainsFunc(e.program.Documents, func(f *diag.File) bool { return f.Name == path }) {
		e.program.Documents = append(e.program.Documents, file)
	}
	decoder := json.NewDecoder(strings.NewReader(file.Text))
	decoder.UseNumber()
	var parsed any
	// Unlike a Decoder, Unmarshal refuses what follows the value.
	if err = json.Unmarshal([]byte(file.Text), new(json.RawMessage)); err == nil {
		err = decoder.Decode(&parsed)
	}
	if kind := filekind.Of(text); err != nil && kind != "" && kind != filekind.JSON {
		panic(diag.Errorf(arg.at, "%s is %s, not JSON", path, kind))
	} else if bad, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + strings.Count(file.Text[:max(bad.Offset-1, 0)], "\n")
		panic(diag.Errorf(arg.at, "%s, line %d, is not JSON: %v", path, line, err))
	} else if err != nil {
		panic(diag.Errorf(arg.at, "%s is not JSON: %v", path, err))
	}
	return e.fromJSON(parsed, path)
}

func isFile(e *evaluator, c *call) Value {
	const steps = 100 // for a system call
	e.spend(steps)
	info, err := os.Stat(e.path(c.match("path")[0]))
	return err == nil && info.Mode().IsRegular()
}

func readLimited(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch failed, _ := errors.AsType[*fs.PathError](err); {
	case failed != nil:
		return nil, failed.Err
	case !info.Mode().IsRegular():
		return nil, errors.New("it is a folder, a pipe or a device")
	case info.Size() > maxJSONBytes:
		return nil, errors.New("it is larger than the limit of 4 MiB")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxJSONBytes))
}

// fromJSON makes a number an int if it is written as one, as Python does.
func (e *evaluator) fromJSON(parsed any, path string) Value {
	e.descend()
	defer func() { e.depth-- }()
	switch parsed := parsed.(type) {
	case json.Number:
		if i, err := parsed.Int64(); err == nil {
			return i
		}
		f, _ := parsed.Float64() // one that is out of range is infinite
		return f
	case []any:
		items := make([]Value, len(parsed))
		for i, item := range parsed {
			items[i] = e.fromJSON(item, path)
		}
		return items
	case map[string]any:
		o := &object{path: path, fields: map[string]Value{}}
		for _, key := range slices.Sorted(maps.Keys(parsed)) {
			o.fields[key], o.keys = e.fromJSON(parsed[key], path), append(o.keys, key)
		}
		o.keys = slices.Clip(o.keys)
		return o
	}
	return parsed
}
