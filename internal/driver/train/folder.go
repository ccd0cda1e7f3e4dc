package train

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"tc/internal/base/diag"
	"tc/internal/base/host"
	"tc/internal/driver"
	"tc/internal/format/export"
	"tc/internal/ir/graph"
	"tc/internal/program"
)

// The files of a run. The state's name has a hyphen, so no block's output file can have the same name.
const (
	weightsFile = "weights.safetensors"
	stateFile   = "resume-state.safetensors"
	metricsFile = "metrics.jsonl"
	classesFile = "classes.json"
	lockFile    = ".lock"

	BestFile    = "best.safetensors"
	SummaryFile = "run.json"
	TraceFile   = "trace.json"
)

// A folder is where a run keeps its files. A lock keeps other runs out of it.
type folder struct {
	dir     string
	files   []string // all that the run may write, except TensorBoard's event files
	lock    *flock.Flock
	created []string // the folders that this run made, innermost first
	begun   bool     // the run has written to it, so it stays even if the run fails
}

// claimFolder creates and locks the folder for a run of p, which is a part of whole. It refuses one that holds another
// run, unless the options say to resume or overwrite that. The result must be released, even after an error.
func claimFolder(whole, p *program.Program, options Options) (*folder, error) {
	f := &folder{
		dir:   options.Out,
		files: []string{stateFile, metricsFile, weightsFile, SummaryFile, classesFile, TraceFile, export.BaseFile},
	}
	if keeper(p) != nil {
		f.files = append(f.files, BestFile)
	}
	for _, block := range p.Evals {
		if len(resultsOf(block.Main().Graph, graph.Output)) == 0 {
			continue
		}
		name := outputFile(block)
		taken := slices.ContainsFunc(f.files, func(other string) bool { return strings.EqualFold(other, name) })
		if filepath.Base(name) != name || taken {
			d := diag.Errorf(block.Span, "this block's outputs cannot be saved as %s, which is another file of the run",
				name)
			return nil, d.WithHelp("give the block another name")
		}
		f.files = append(f.files, name)
	}
	if err := f.create(p.Files[0].Name); err != nil {
		return f, err
	}
	lock := flock.New(f.path(lockFile))
	if locked, err := lock.TryLock(); err != nil {
		return f, host.WriteError("in "+f.dir, err)
	} else if !locked {
		return f, fmt.Errorf("another run is using %s; wait for it to end, or give another --out", f.dir)
	}
	f.lock = lock
	if kept, _ := f.keptScore(); kept != nil && !slices.Contains(f.files, BestFile) {
		f.files = append(f.files, BestFile) // an earlier run's, which goes with the rest of it
	}
	for _, name := range f.files {
		if err := driver.CheckOutput(whole, f.path(name)); err != nil {
			return f, fmt.Errorf("%w; the run would replace it, so give another --out", err)
		}
	}
	if i := slices.IndexFunc(f.files, f.has); i >= 0 && !options.Resume && !options.Overwrite {
		return f, fmt.Errorf("%s already holds a run (%s); "+
			"go on with --resume, replace it with --overwrite, or give another --out", f.dir, f.files[i])
	}
	return f, nil
}

// WeightsIn is the path of the last weights of the run in a folder, or of the best if it has those and they are wanted.
func WeightsIn(dir string, best bool) string {
	f := &folder{dir: dir}
	// A damaged file is chosen, so that its reader says so.
	if kept, err := f.keptScore(); best && f.has(BestFile) && (kept != nil || err != nil) {
		return f.path(BestFile)
	}
	return f.path(weightsFile)
}

func outputFile(block *program.Block) string { return block.Name + ".safetensors" }

// create makes the folder if it is missing, or chooses a new one named after the source.
func (f *folder) create(source string) error {
	if f.dir != "" {
		return f.makeAll(f.dir)
	}
	if err := f.makeAll("runs"); err != nil {
		return err
	}
	name := strings.TrimSuffix(filepath.Base(source), ".tl")
	stem := filepath.Join("runs", name+time.Now().Format("-20060102-150405"))
	f.dir = stem
	for n := 2; ; n++ {
		err := os.Mkdir(f.dir, 0o777)
		if err == nil {
			f.created = slices.Insert(f.created, 0, f.dir)
		}
		if !errors.Is(err, fs.ErrExist) {
			return host.WriteError(f.dir, err)
		}
		f.dir = fmt.Sprintf("%s-%d", stem, n)
	}
}

// makeAll is os.MkdirAll, and records the folders that it makes.
func (f *folder) makeAll(dir string) error {
	for missing := filepath.Clean(dir); missing != filepath.Dir(missing); missing = filepath.Dir(missing) {
		if _, err := os.Lstat(missing); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		f.created = append(f.created, missing)
	}
	return host.WriteError("in "+dir, os.MkdirAll(dir, 0o777))
}

func (f *folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f *folder) has(name string) bool {
	_, err := os.Lstat(f.path(name))
	return err == nil
}

// clear removes an earlier run's files, the state first, so that it is never resumed with new logs. It keeps
// the file that the run takes its initial values from, until better ones replace it.
func (f *folder) clear(initial string) error {
	kept, _ := os.Stat(initial)
	for _, name := range f.files {
		if info, err := os.Stat(f.path(name)); err == nil && os.SameFile(info, kept) {
			continue
		}
		if err := os.Remove(f.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// release unlocks the folder. If the run never began, it also removes the folders that the run made.
func (f *folder) release() error {
	if f == nil {
		return nil
	}
	if !f.begun {
		if f.lock != nil && len(f.created) > 0 {
			_ = os.Remove(f.path(lockFile))
		}
		for _, dir := range f.created {
			_ = os.Remove(dir) // fails, as it should, if another run has put something there
		}
	}
	if f.lock == nil {
		return nil
	}
	return f.lock.Unlock()
}

// WriteResult writes an eval block's outputs, or a trace. Under --resume --only, which may well be given other data,
// it does not replace a file that differs: that one gets a number in its name.
func (r *Run) WriteResult(name string, write func(io.Writer) error) error {
	f := r.folder
	if !r.looksOnly || !f.has(name) {
		return host.Replace(f.path(name), write)
	}
	kept, extension := name, filepath.Ext(name)
	for n := 1; f.has(kept); n++ {
		kept = fmt.Sprintf("%s.%d%s", strings.TrimSuffix(name, extension), n, extension)
	}
	if err := os.Rename(f.path(name), f.path(kept)); err != nil {
		return host.WriteError(f.path(kept), err)
	}
	if err := host.Replace(f.path(name), write); err != nil {
		return errors.Join(err, os.Rename(f.path(kept), f.path(name)))
	}
	if host.SameContent(f.path(name), f.path(kept)) {
		return os.Remove(f.path(kept))
	}
	r.say("the earlier %s is now %s", name, f.path(kept))
	return nil
}

// WriteJSON replaces a file of the run's folder.
func (r *Run) WriteJSON(name string, value any) error {
	if !r.writesFolder() {
		return nil
	}
	return host.Replace(r.folder.path(name), func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	})
}
