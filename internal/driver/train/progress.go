package train

import (
	"fmt"
	"time"

	"github.com/schollz/progressbar/v3"
)

// progress shows how training goes: as a bar on a terminal, else as an occasional line.
type progress struct {
	Options
	bar          *progressbar.ProgressBar
	first, steps int
	begun, shown time.Time
}

const (
	barColumns  = 16
	barInterval = 100 * time.Millisecond // between redraws

	// The time between lines is a quarter of the time so far, within these bounds, so a long run's log stays short.
	minLineInterval = 2 * time.Second
	maxLineInterval = time.Minute
)

func newProgress(options Options, first, steps int) *progress {
	p := &progress{Options: options, first: first, steps: steps, begun: time.Now()}
	if options.Terminal && steps > first {
		p.bar = progressbar.NewOptions(steps,
			progressbar.OptionSetWriter(options.Progress),
			progressbar.OptionSetWidth(barColumns),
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
	pause := min(max(elapsed/4, minLineInterval), maxLineInterval)
	if p.bar != nil {
		pause, reports = barInterval, reports[:min(len(reports), 1)]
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
	if d >= 999500*time.Microsecond { // from here on, three digits would round to 1e+03 ms
		return fmt.Sprintf("%.2f s", d.Seconds())
	}
	return fmt.Sprintf("%.3g ms", d.Seconds()*1e3)
}
