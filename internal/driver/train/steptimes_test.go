package train

import (
	"testing"
	"time"
)

func TestMedianStepTime(t *testing.T) {
	var times stepTimes
	times.add(time.Hour)
	if got := times.median(); got != time.Hour {
		t.Errorf("the only step took %v", got)
	}
	// Every fourth step is slow, as one after an evaluation is, and the run slows down as it goes.
	const steps = 1_000_000
	for i := range steps {
		took := time.Duration(i)
		if i%4 == 0 {
			took = time.Hour
		}
		times.add(took)
	}
	got, want := times.median(), time.Duration(steps*2/3)
	if got < want*98/100 || got > want*102/100 || cap(times.samples) > 8192 {
		t.Errorf("the median of %d samples is %v, want about %v", cap(times.samples), got, want)
	}
}
