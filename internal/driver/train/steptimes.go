package train

import (
	"slices"
	"time"
)

// stepTimes estimates the median time of a step in bounded memory, from an evenly spaced sample of the steps.
type stepTimes struct {
	since   time.Time
	first   time.Duration // kept out of the sample, since it includes warming up
	laps    int           // steps after the first
	halved  int           // one of every 2^halved laps is sampled
	samples []time.Duration
}

func (s *stepTimes) start() { s.since = time.Now() }

func (s *stepTimes) lap() {
	now := time.Now()
	s.add(now.Sub(s.since))
	s.since = now
}

// add records a step's time. When the sample is full, it keeps every second value, and halves the rate of sampling.
func (s *stepTimes) add(took time.Duration) {
	const (
		most   = 4096       // samples
		golden = 0x9e3779b9 // 2^32 divided by the golden ratio
	)
	if s.first == 0 {
		s.first = took
		return
	}
	// Choosing laps by Fibonacci hashing keeps the sample from falling into step with `every` and --save-every.
	s.laps++
	if s.halved == 0 || uint32(s.laps)*golden>>(32-s.halved) == 0 {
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
