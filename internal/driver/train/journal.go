package train

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"tc/internal/base/host"
	"tc/internal/format/tensorboard"
	"tc/internal/program"
)

// A journal keeps the reports of a run, as lines of JSON and as TensorBoard's curves.
type journal struct {
	metrics, events *logFile
	curves          *tensorboard.Writer
	marked          map[string]int64 // each log's length after the last training step
	flushed         time.Time
	line            []byte

	// So that a step allocates nothing:
	quoted map[string][]byte
	tags   map[[2]string]string
}

// A logFile is a file that only grows.
type logFile struct {
	name   string
	file   *os.File
	buffer *bufio.Writer
	length int64
}

func newJournal() *journal {
	return &journal{marked: map[string]int64{}, quoted: map[string][]byte{}, tags: map[[2]string]string{}}
}

// openJournal cuts the logs back to where they were when the state was saved, and goes on from there.
func (m machine) openJournal() (*journal, error) {
	j := newJournal()
	var spared []row
	if m.saved != nil {
		maps.Copy(j.marked, m.saved.Logs)
		spared = m.sparedRows()
	}
	entries, err := os.ReadDir(m.Folder())
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if name := entry.Name(); name == metricsFile || isCurves(name) {
			if err := cut(m.folder.path(name), j.marked[name]); err != nil {
				return nil, err
			}
		}
	}
	if j.metrics, err = m.folder.openLog(metricsFile); err != nil {
		return nil, err
	}
	if j.events, err = m.folder.openLog(tensorboard.FileName(time.Now())); err != nil {
		return nil, errors.Join(err, j.metrics.file.Close())
	}
	j.curves, err = tensorboard.NewWriter(j.events, m.firstStep()+1)
	j.mark()
	for _, row := range spared {
		err = errors.Join(err, j.add(row.Block, row.Step, row.reports()))
	}
	return j, err
}

// isCurves recognises the event files that tc writes, and no other program's.
func isCurves(name string) bool {
	return strings.HasPrefix(name, "events.out.tfevents.") && strings.HasSuffix(name, ".tc")
}

func cut(path string, length int64) error {
	if length <= 0 {
		return os.Remove(path)
	}
	if info, err := os.Stat(path); err != nil || info.Size() <= length {
		return err
	}
	return os.Truncate(path, length)
}

// A row is a line of the metrics.
type row struct {
	Block  string
	Step   int
	Values map[string]*float64
}

func (r row) reports() (reports []report) {
	for _, name := range slices.Sorted(maps.Keys(r.Values)) {
		value := math.NaN()
		if r.Values[name] != nil {
			value = *r.Values[name]
		}
		reports = append(reports, report{name, value})
	}
	return reports
}

// sparedRows are the saved step's evaluations that --only keeps this run from making again.
func (m machine) sparedRows() (rows []row) {
	if m.options.Only == "" {
		return nil
	}
	file, err := os.Open(m.folder.path(metricsFile))
	if err != nil {
		return nil
	}
	defer file.Close()
	decoder := json.NewDecoder(io.NewSectionReader(file, m.saved.Logs[metricsFile], math.MaxInt32))
	for {
		var r row
		if decoder.Decode(&r) != nil || r.Step != m.saved.Step {
			return rows
		}
		if !slices.ContainsFunc(m.program.Evals, func(b *program.Block) bool { return b.Name == r.Block }) {
			rows = append(rows, r)
		}
	}
}

func (f *folder) openLog(name string) (*logFile, error) {
	file, err := os.OpenFile(f.path(name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, host.WriteError(f.path(name), err)
	}
	length, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &logFile{name, file, bufio.NewWriterSize(file, 64<<10), length}, nil
}

func (l *logFile) Write(data []byte) (int, error) {
	n, err := l.buffer.Write(data)
	l.length += int64(n)
	return n, host.WriteError(l.file.Name(), err)
}

func (j *journal) add(block string, step int, reports []report) error {
	j.line = append(append(j.line[:0], `{"block": `...), j.quote(block)...)
	j.line = append(strconv.AppendInt(append(j.line, `, "step": `...), int64(step), 10), `, "values": {`...)
	for _, r := range reports {
		j.line = append(append(j.line, j.quote(r.name)...), ": "...)
		j.line = append(appendNumber(j.line, r.value), ", "...)
		if err := j.curves.Scalar(j.tag(block, r.name), step, r.value); err != nil {
			return err
		}
	}
	j.line = append(bytes.TrimSuffix(j.line, []byte(", ")), "}}\n"...)
	if _, err := j.metrics.Write(j.line); err != nil {
		return err
	}
	if time.Since(j.flushed) < time.Second {
		return nil
	}
	return j.flush()
}

func (j *journal) quote(name string) []byte {
	if j.quoted[name] == nil {
		j.quoted[name], _ = json.Marshal(name)
	}
	return j.quoted[name]
}

func (j *journal) tag(block, name string) string {
	key := [2]string{block, name}
	if j.tags[key] == "" {
		j.tags[key] = block + "/" + name
	}
	return j.tags[key]
}

// appendNumber writes the fewest digits that give an f32 back. JSON has no NaN and no infinity.
func appendNumber(line []byte, v float64) []byte {
	switch {
	case !finite(v):
		return append(line, "null"...)
	case v == math.Trunc(v) && math.Abs(v) < 1<<53:
		return strconv.AppendFloat(line, v, 'f', 1, 64)
	case v == float64(float32(v)):
		return strconv.AppendFloat(line, v, 'g', -1, 32)
	}
	return strconv.AppendFloat(line, v, 'g', -1, 64)
}

// mark notes the point that a resume would cut the logs back to.
func (j *journal) mark() {
	j.marked[j.metrics.name], j.marked[j.events.name] = j.metrics.length, j.events.length
}

func (j *journal) each(do func(*logFile) error) error {
	for _, l := range []*logFile{j.metrics, j.events} {
		if err := do(l); err != nil {
			return host.WriteError(l.file.Name(), err)
		}
	}
	return nil
}

func (j *journal) flush() error {
	j.flushed = time.Now()
	return j.each(func(l *logFile) error { return l.buffer.Flush() })
}

func (j *journal) sync() error {
	if err := j.flush(); err != nil {
		return err
	}
	return j.each(func(l *logFile) error { return l.file.Sync() })
}

func (j *journal) close() error {
	return errors.Join(j.flush(), j.metrics.file.Close(), j.events.file.Close())
}
