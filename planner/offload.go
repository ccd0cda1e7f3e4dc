package planner

// This file plans with a second space. A schedule of the frontier says what is recomputed, and whatever is still over
// the budget is moved (stays.go, transfers.go). The schedule that is then estimated to be fastest wins.

import (
	"math"
	"slices"
)

// An Offloader plans one problem that has a second space, for any budget and any choice of resident parts.
type Offloader struct {
	*search
	spread      []int              // a few of the frontier's schedules, the cheapest first
	itineraries map[int]*itinerary // by position in the frontier
}

// Limits are what a plan with a second space must keep to.
type Limits struct {
	Bytes     int    // of the planned region
	SlotBytes int    // of the slots in the second space
	Resident  []bool // by part
}

// NewOffloader searches for a problem's schedules.
func NewOffloader(p *Problem) (*Offloader, error) {
	const most = 8 // schedules, at equal ratios of their peaks
	s, err := start(p)
	if err != nil {
		return nil, err
	}
	s.explore()
	o := &Offloader{search: s, itineraries: map[int]*itinerary{}}
	least, ratio := float64(s.frontier[0].live), float64(s.baseline.live)/float64(max(s.frontier[0].live, 1))
	o.spread = []int{len(s.frontier) - 1}
	for i := most - 2; i >= 0; i-- {
		o.spread = append(o.spread, s.frontier.within(int(math.Ceil(least*math.Pow(ratio, float64(i)/(most-1)))))-1)
	}
	o.spread = slices.Compact(o.spread)
	return o, nil
}

func (o *Offloader) itinerary(position int) *itinerary {
	if o.itineraries[position] == nil {
		o.itineraries[position] = o.newItinerary(o.frontier[position].steps)
	}
	return o.itineraries[position]
}

// Floor is the most that any one step needs, which no plan can go under.
func (o *Offloader) Floor(resident []bool) int {
	return o.itinerary(o.spread[0]).choose(0, resident).peak
}

// Estimate is about the Cost and Delay of the plan that Fit would return, or +Inf. It is much quicker.
func (o *Offloader) Estimate(l Limits) float64 { return o.fastest(l).time }

// A choice is a schedule, with the share of the budget that is kept free for transfers to overlap the steps.
type choice struct {
	*itinerary
	headroom float64
	time     float64
}

const usualHeadroom = 1.0 / 8

func (o *Offloader) fastest(l Limits) choice {
	best := choice{time: math.Inf(1)}
	if within := o.frontier.within(l.Bytes) - 1; within >= 0 {
		best = best.or(o.itinerary(within), 0, l)
	}
	for _, position := range o.spread {
		if o.frontier[position].cost < best.time {
			best = best.or(o.itinerary(position), usualHeadroom, l)
		}
	}
	if best.itinerary == nil { // the slots are too few, and headroom makes them more
		best = best.or(o.itinerary(0), 0, l)
	}
	return best
}

// or returns the faster of c and another choice.
func (c choice) or(it *itinerary, headroom float64, l Limits) choice {
	other := choice{itinerary: it, headroom: headroom}
	if t := other.travel(l.Bytes, l); t != nil && it.cost+t.delay < c.time {
		other.time = it.cost + t.delay
		return other
	}
	return c
}

// travel chooses and times the transfers that keep the live bytes within room. It returns nil if none can.
func (c choice) travel(room int, l Limits) *travel {
	t := c.choose(room-int(c.headroom*float64(room)), l.Resident)
	if t.peak > l.Bytes || t.slotPeak() > l.SlotBytes {
		return nil
	}
	t.overlap(room)
	t.simulate()
	return t
}

// Fit returns the fastest plan found within the limits, or nil.
func (o *Offloader) Fit(l Limits) *Plan {
	c := o.fastest(l)
	if c.itinerary == nil {
		return nil
	}
	for _, headroom := range []float64{0, usualHeadroom / 4, 2 * usualHeadroom, 4 * usualHeadroom} {
		c = c.or(c.itinerary, headroom, l)
	}
	// Padding may push a plan over the budget. If so, aim lower by the excess, and by more each time. With no room at
	// all, each value is in memory only while it is in use.
	const firstMargin = 128 // the budget is that many times as large
	for room, margin := l.Bytes, l.Bytes/firstMargin+1; ; margin *= 2 {
		t := c.travel(room, l)
		if t == nil {
			return nil
		}
		plan := t.plan(l.Resident)
		if plan.Bytes <= l.Bytes && plan.SlotBytes <= l.SlotBytes {
			return plan
		}
		if room == 0 || plan.Bytes <= l.Bytes {
			return nil
		}
		room = max(min(room, plan.Live)-(plan.Bytes-l.Bytes)/2-margin, 0)
	}
}
