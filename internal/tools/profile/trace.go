package profile

import (
	"encoding/json"
	"fmt"
	"io"
	"time"
)

// An event is a slice of a track, in the Trace Event format that Perfetto opens. Times are microseconds.
type event struct {
	Name     string            `json:"name"`
	Category string            `json:"cat"`
	Kind     string            `json:"ph"`
	Process  int               `json:"pid"`
	Thread   int               `json:"tid"`
	Start    float64           `json:"ts"`
	Duration float64           `json:"dur"`
	Args     map[string]string `json:"args,omitempty"`
}

// Values of an event's Kind.
const (
	metadataEvent = "M"
	completeEvent = "X" // it has a start and a duration
)

// The tracks, which the format has as threads of one process.
const (
	routineTrack = iota + 1
	phaseTrack
	kernelTrack
)

// WriteTrace writes the last run of each block's graphs, end to end.
func (r *Recorder) WriteTrace(w io.Writer) error {
	t := &trace{w: w, separator: `{"displayTimeUnit": "ms", "traceEvents": [`}
	for track, name := range []string{"block", "phase", "kernel"} {
		args := map[string]string{"name": name}
		t.write(event{Name: "thread_name", Kind: metadataEvent, Process: 1, Thread: routineTrack + track, Args: args})
	}
	for _, block := range r.program.Blocks() {
		for routine := range r.ran(block) {
			r.traceRoutine(t, routine)
		}
	}
	if t.err == nil {
		_, t.err = io.WriteString(w, "]}\n")
	}
	return t.err
}

func (r *Recorder) traceRoutine(t *trace, number int) {
	routine := r.launches.Routines[number]
	begun, phaseBegun := t.now, t.now
	for i, l := range routine.Launches {
		k, took := r.launches.Kernels[l.Kernel], r.timings[number].last[i]
		args := map[string]string{
			"kernel":  fmt.Sprintf("k%d %s", l.Kernel, describe(k)),
			"line":    r.line(l),
			"GFLOP/s": fmt.Sprintf("%.1f", rate(k.FLOPs(), took.Seconds())),
			"GB/s":    fmt.Sprintf("%.1f", rate(float64(k.Bytes()), took.Seconds())),
		}
		if path := r.launches.Places[l.Place].Path; path != "" {
			args["path"] = path
		}
		t.now += took
		t.slice(kernelTrack, k.Name(), l.Part(), t.now-took, args)
		if i+1 == len(routine.Launches) || routine.Launches[i+1].Part() != l.Part() {
			t.slice(phaseTrack, l.Part(), l.Part(), phaseBegun, nil)
			phaseBegun = t.now
		}
	}
	t.slice(routineTrack, routine.Name, "block", begun, nil)
}

type trace struct {
	w         io.Writer
	separator string // goes before the next event
	now       time.Duration
	err       error
}

// slice writes an event that ends now.
func (t *trace) slice(track int, name, category string, start time.Duration, args map[string]string) {
	t.write(event{name, category, completeEvent, 1, track, float64(start) / 1e3, float64(t.now-start) / 1e3, args})
}

func (t *trace) write(e event) {
	if t.err != nil {
		return
	}
	var text []byte
	text, t.err = json.Marshal(e)
	if t.err == nil {
		_, t.err = fmt.Fprintf(t.w, "%s\n%s", t.separator, text)
	}
	t.separator = ","
}
