package train

import (
	"fmt"
	"slices"
	"time"

	"github.com/schollz/progressbar/v3"
)

// progress shows how training goes: as a bar on a terminal, else as a line now and then.
type progress struct {
	Options
	bar          *progressbar.ProgressBar
	first, steps int
	begun, shown time.Time
}

func newProgress(options Options, first, steps int) *progress {
	p := &progress{Options: options, first: first, steps: steps, begun: time.Now()}
	if options.Terminal && steps > first {
		p.bar = progressbar.NewOptions(steps,
			progressbar.OptionSetWriter(options.Progress),
			progressbar.OptionSetWidth(16),
			progressbar.OptionSetPredictTime(false),
			progressbar.OptionSetElapsedTime(false),
			progressbar.OptionShowDescriptionAtLineEnd(),
			progressbar.OptionUseANSICodes(true))
	}
	return p
}

func (p *progress) update(block string, step int, reports []report) {
	if step == p.steps {
		p.clear()
		_, _ = fmt.Fprintf(p.Results, "%s, step %d: %s\n", block, step, describe(reports))
		return
	}
	elapsed := time.Since(p.begun)
	pause := min(max(elapsed/4, 2*time.Second), time.Minute) // so a log of a long run stays short
	if p.bar != nil {
		pause, reports = 100*time.Millisecond, reports[:min(len(reports), 1)]
	}
	if time.Since(p.shown) < pause {
		return
	}
	p.shown = time.Now()
	each := elapsed / time.Duration(step-p.first)
	left := (each * time.Duration(p.steps-step)).Round(time.Second)
	text := fmt.Sprintf("%d/%d: %s, %s/step, %v left", step, p.steps, describe(reports), Duration(each), left)
	if p.bar == nil {
		_, _ = fmt.Fprintf(p.Progress, "%s, step %s\n", block, text)
		return
	}
	p.bar.Describe(text)
	_ = p.bar.Set(step)
}

// clear makes room for other output. The next update draws the bar again.
func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}

// Duration prints the time of a step with three digits.
func Duration(d time.Duration) string {
	if d >= 999500*time.Microsecond {
		return fmt.Sprintf("%.2f s", d.Seconds())
	}
	return fmt.Sprintf("%.3g ms", d.Seconds()*1e3)
}

// stepTimes keeps an evenly spaced sample of the steps' times, in a bounded space.
type stepTimes struct {
	since   time.Time
	first   time.Duration
	laps    int // after the first
	halved  int // a sample is kept of every 2^halved laps
	samples []time.Duration
}

func (s *stepTimes) start() { s.since = time.Now() }

func (s *stepTimes) lap() {
	now := time.Now()
	s.add(now.Sub(s.since))
	s.since = now
}

func (s *stepTimes) add(took time.Duration) {
	const most = 4096
	if s.first == 0 {
		s.first = took
		return
	}
	// Multiples of the golden ratio keep the sample out of step with `every` and --save-every.
	if s.laps++; s.halved == 0 || uint32(s.laps)*0x9e3779b9>>(32-s.halved) == 0 {
		s.samples = append(s.samples, took)
	}
	if len(s.samples) == most {
		slices.Sort(s.samples)
		for i := range most / 2 {
			s.samples[i] = s.samples[2*i]
		}
		s.samples = s.samples[:most/2]
		s.halved++
	}
}

func (s *stepTimes) median() time.Duration {
	n := len(s.samples)
	if n == 0 {
		return s.first
	}
	slices.Sort(s.samples)
	return (s.samples[(n-1)/2] + s.samples[n/2]) / 2
}
