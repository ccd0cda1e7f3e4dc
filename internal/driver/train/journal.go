package train

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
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

	// Kept between steps, so that a step allocates nothing.
	line   []byte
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

// openJournal truncates the logs to their lengths when the state was saved, and opens them to append.
func (r runner) openJournal() (*journal, error) {
	j := newJournal()
	var skipped []row
	if r.saved != nil {
		maps.Copy(j.marked, r.saved.Logs)
		var err error
		if j.marked[metricsFile], err = r.metricsUpToState(); err != nil {
			return nil, err
		}
		skipped = r.skippedEvalRows(j.marked[metricsFile])
	}
	entries, err := os.ReadDir(r.Folder())
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if name := entry.Name(); name == metricsFile || isEventFile(name) {
			if err := truncateLog(r.folder.path(name), j.marked[name]); err != nil {
				return nil, err
			}
		}
	}
	if j.metrics, err = r.folder.openLog(metricsFile); err != nil {
		return nil, err
	}
	if j.events, err = r.folder.openLog(tensorboard.FileName(time.Now())); err != nil {
		return nil, errors.Join(err, j.metrics.file.Close())
	}
	j.curves, err = tensorboard.NewWriter(j.events, r.firstStep()+1)
	j.mark()
	for _, row := range skipped {
		err = errors.Join(err, j.add(row.Block, row.Step, row.reports()))
	}
	return j, err
}

// isEventFile recognises the event files that tc writes, and no other program's.
func isEventFile(name string) bool {
	return strings.HasPrefix(name, "events.out.tfevents.") && strings.HasSuffix(name, ".tc")
}

// truncateLog shortens a log to a length, or removes it if that is 0.
func truncateLog(path string, length int64) error {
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

// metricsUpToState is the length of the metrics up to the saved step's training row, which is that step's first.
// It goes by the rows and not by the saved length, since the file may have been cut or edited.
func (r runner) metricsUpToState() (length int64, err error) {
	file, err := os.Open(r.folder.path(metricsFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	last, found := 0, 0 // the step of the last row that is kept, and how many steps have a row
	if err == nil {
		defer file.Close()
		for lines, end := bufio.NewReader(file), int64(0); last < r.saved.Step; {
			line, err := lines.ReadBytes('\n')
			if err == io.EOF {
				break
			} else if err != nil {
				return 0, err
			}
			end += int64(len(line))
			var logged struct{ Step int }
			if json.Unmarshal(line, &logged) == nil && logged.Step <= r.saved.Step {
				if logged.Step > last {
					found++
				}
				last, length = logged.Step, end
			}
		}
	}
	if found < r.saved.Step {
		r.say("warning: %s has lost the rows of %d of the %d steps", r.folder.path(metricsFile), r.saved.Step-found,
			r.saved.Step)
	}
	return length, nil
}

// skippedEvalRows reads the metrics of the saved step's evaluations that this run skips because of --only.
// Truncating the log would lose them, so they are written again.
func (r runner) skippedEvalRows(from int64) (rows []row) {
	if r.options.Only == "" {
		return nil
	}
	file, err := os.Open(r.folder.path(metricsFile))
	if err != nil {
		return nil
	}
	defer file.Close()
	decoder := json.NewDecoder(io.NewSectionReader(file, from, math.MaxInt32))
	for {
		var logged row
		if decoder.Decode(&logged) != nil || logged.Step != r.saved.Step {
			return rows
		}
		if !slices.ContainsFunc(r.program.Evals, func(b *program.Block) bool { return b.Name == logged.Block }) {
			rows = append(rows, logged)
		}
	}
}

func (f *folder) openLog(name string) (*logFile, error) {
	const bufferBytes = 64 << 10
	file, err := os.OpenFile(f.path(name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, host.WriteError(f.path(name), err)
	}
	length, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &logFile{name, file, bufio.NewWriterSize(file, bufferBytes), length}, nil
}

func (l *logFile) Write(data []byte) (int, error) {
	n, err := l.buffer.Write(data)
	l.length += int64(n)
	return n, host.WriteError(l.file.Name(), err)
}

// add logs a block's reports at a step. It flushes the logs at most once a second.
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

// appendNumber writes the fewest digits that read back as v, or null for a NaN or an infinity, which JSON lacks.
func appendNumber(line []byte, v float64) []byte {
	const maxExactInteger = 1 << 53 // in a float64
	switch {
	case !finite(v):
		return append(line, "null"...)
	case v == math.Trunc(v) && math.Abs(v) < maxExactInteger:
		return strconv.AppendFloat(line, v, 'f', 1, 64)
	case v == float64(float32(v)):
		return strconv.AppendFloat(line, v, 'g', -1, 32)
	}
	return strconv.AppendFloat(line, v, 'g', -1, 64)
}

// mark records the logs' lengths, which a resume would truncate them to.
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
