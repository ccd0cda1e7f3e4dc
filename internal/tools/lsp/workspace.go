package lsp

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/tliron/glsp"
	protocol "github.com/tliron/glsp/protocol_3_16"

	"tc/internal/base/diag"
)

const (
	typingPause     = 100 * time.Millisecond // from an edit to the start of its analysis
	analysisTimeout = 2 * time.Second        // how long a request waits for running analyses
)

// A workspace is the open files, and what is known of them.
type workspace struct {
	library library

	mu        sync.Mutex
	documents map[string]*document             // by path
	published map[string][]protocol.Diagnostic // by URI
}

type document struct {
	uri, text string
	latest    *analysis // the last to finish; its results are shown until the next finishes
	running   context.Context
	stop      context.CancelFunc // ends running; called too when the analysis finishes
}

func newWorkspace() *workspace {
	return &workspace{library: findLibrary(), documents: map[string]*document{}}
}

func (w *workspace) text(uri string) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if d := w.documents[pathOf(uri)]; d != nil {
		return d.text
	}
	return ""
}

func (w *workspace) edit(notify glsp.NotifyFunc, uri, text string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	path := pathOf(uri)
	if w.documents[path] == nil {
		w.documents[path] = &document{uri: uri, latest: &analysis{}, stop: func() {}}
	}
	w.documents[path].text = text
	w.analyseReaders(notify, path)
}

func (w *workspace) close(notify glsp.NotifyFunc, uri string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	path := pathOf(uri)
	if d := w.documents[path]; d != nil {
		d.stop()
		delete(w.documents, path)
		w.analyseReaders(notify, path)
		w.publish(notify)
	}
}

// refresh restarts the analyses that read a file from disk, after a change there.
func (w *workspace) refresh(notify glsp.NotifyFunc) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for path, d := range w.documents {
		if d.latest.readDisk {
			w.start(notify, path, d)
		}
	}
}

// analyseReaders restarts every analysis that has read the changed file, or is still running and so might.
func (w *workspace) analyseReaders(notify glsp.NotifyFunc, changed string) {
	for path, d := range w.documents {
		if path == changed || d.latest.read[changed] || d.busy() {
			w.start(notify, path, d)
		}
	}
}

func (d *document) busy() bool { return d.running != nil && d.running.Err() == nil }

// start cancels a document's running analysis, and schedules a new one. The caller holds the lock.
func (w *workspace) start(notify glsp.NotifyFunc, path string, d *document) {
	if w.library.holds(path) { // its files are modules, not programs
		return
	}
	unsaved := map[string]string{}
	for path, d := range w.documents {
		unsaved[path] = d.text
	}
	d.stop()
	ctx, stop := context.WithCancel(context.Background())
	d.running, d.stop = ctx, stop
	time.AfterFunc(typingPause, func() {
		a := analyse(ctx, path, unsaved)
		w.mu.Lock()
		defer w.mu.Unlock()
		if ctx.Err() == nil {
			d.latest = a
			w.publish(notify)
			stop()
		}
	})
}

// analyses returns the open files' latest analyses, once none is running or analysisTimeout has passed.
func (w *workspace) analyses() (all []*analysis) {
	w.mu.Lock()
	defer w.mu.Unlock()
	deadline := time.After(analysisTimeout)
	for waiting := true; waiting; {
		documents := slices.Collect(maps.Values(w.documents))
		i := slices.IndexFunc(documents, (*document).busy)
		if i < 0 {
			break
		}
		finished := documents[i].running.Done()
		w.mu.Unlock()
		select {
		case <-finished:
		case <-deadline:
			waiting = false
		}
		w.mu.Lock()
	}
	for _, path := range slices.Sorted(maps.Keys(w.documents)) {
		all = append(all, w.documents[path].latest)
	}
	return all
}

// locate gives an open file the URI that the editor knows it by. The caller holds the lock.
func (w *workspace) locate(s diag.Span) protocol.Location {
	path := filepath.Clean(s.File.Name)
	if d := w.documents[path]; d != nil {
		return protocol.Location{URI: d.uri, Range: rangeOf(s)}
	}
	return protocol.Location{URI: fileURI(path), Range: rangeOf(s)}
}
