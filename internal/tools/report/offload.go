package report

// This file says what is in the second space, what a step moves, and what it waits for.

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"tc/internal/base/host"
	"tc/internal/driver/build"
	"tc/internal/ir/launch"
	"tc/planner"
)

// A Flow is one line's use of the second space, for one kind of value.
type Flow struct {
	Line
	Kind    string `json:"kind"`
	Bytes   int    `json:"bytes"`      // that it has there when the space is fullest
	Read    int    `json:"read_bytes"` // in a step
	Written int    `json:"written_bytes"`
	// Wait is the estimated time that a step waits for its transfers, as a share of a step without a budget.
	Wait float64 `json:"wait"`
}

// linkStays notes each span's transfers, and chains the spans that are one value's stays in the arena.
func (u *usage) linkStays() {
	type value struct{ part, slot int }
	values := map[int]value{}
	for i, span := range u.Schedule.Spans {
		if span.Buffer == planner.OfPart {
			values[i] = value{span.Part, planner.NoSpan}
		}
	}
	for _, t := range u.Schedule.Transfers {
		a := &u.allocations[t.Span]
		a.fetched, a.sent, a.stall = a.fetched || !t.Out, a.sent || t.Out, a.stall+t.Stall
		if t.Slot != planner.NoSpan {
			values[t.Span] = value{planner.NoSpan, t.Slot}
		}
	}
	latest := map[value]int{}
	for i := range u.Schedule.Spans { // which are in the order of their first uses
		v, moves := values[i]
		if before, returns := latest[v]; moves && returns {
			u.allocations[before].nextStay = i
			u.allocations[i].returns, u.allocations[i].replayed = true, u.allocations[before].replayed
		}
		if moves {
			latest[v] = i
		}
	}
}

// lastStay is the allocation that last has the value of allocation i.
func (u *usage) lastStay(i int) int {
	for u.allocations[i].nextStay > 0 {
		i = u.allocations[i].nextStay
	}
	return i
}

// traffic is what an allocation's transfers read from the second space and write to it.
func (u *usage) traffic(i int) (read, written int) {
	a := u.allocations[i]
	if a.offloaded {
		a.bytes = u.Parts[u.Schedule.Spans[i].Part].Bytes // without what keeps it aligned
	}
	return map[bool]int{true: a.bytes}[a.fetched], map[bool]int{true: a.bytes}[a.sent]
}

// waiting lists the buffers that are in the second space when it has the most.
func (u *usage) waiting() (allocations []allocation) {
	change := make([]int, len(u.live)+1)
	for _, slot := range u.Schedule.Slots {
		change[slot.First], change[slot.Last+1] = change[slot.First]+slot.Bytes, change[slot.Last+1]-slot.Bytes
	}
	for i := range u.live {
		change[i+1] += change[i]
	}
	fullest := slices.Index(change, slices.Max(change))
	for _, t := range u.Schedule.Transfers {
		if t.Slot == planner.NoSpan || !t.Out || u.allocations[t.Span].returns {
			continue
		}
		if slot := u.Schedule.Slots[t.Slot]; slot.First <= fullest && fullest <= slot.Last {
			allocations = append(allocations, u.allocations[t.Span])
		}
	}
	return allocations
}

// divideSecondSpace fills in Flows.
func (m *Memory) divideSecondSpace(plan *build.Plan) {
	m.Offloaded, m.Written = plan.Launch.Offloaded, plan.Moved[launch.Out]
	m.Moved, m.Flows = plan.Moved[launch.In]+m.Written, []Flow{}
	var flows []Flow
	flowOf := func(a allocation) Flow { return Flow{Line: lineOf(a.span, ""), Kind: a.kind.String()} }
	fullest := slices.MaxFunc(m.usages, func(a, b *usage) int { return a.Schedule.SlotBytes - b.Schedule.SlotBytes })
	held := fullest.waiting()
	for i, v := range plan.Program.Vars {
		if plan.Launch.Vars[i].Offloaded && plan.Program.Holder(v) == v {
			held = append(held, m.peakRoutine.ofVariable(v))
		}
	}
	for _, a := range held {
		f := flowOf(a)
		f.Bytes = a.bytes
		flows = append(flows, f)
	}
	plain := 0.0
	for r, runs := range plan.Step() {
		plain += float64(runs) * r.Plain.Cost
		u := m.usages[r.Number]
		for i, a := range u.allocations {
			if read, written := u.traffic(i); read+written > 0 {
				f := flowOf(a)
				f.Read, f.Written, f.Wait = runs*read, runs*written, float64(runs)*a.stall
				flows = append(flows, f)
			}
		}
	}
	for _, group := range groupBy(flows, func(f Flow) Flow { return Flow{Line: f.Line, Kind: f.Kind} }) {
		sum := sumOf(group)
		sum.Wait /= max(plain, 1e-12)
		m.Flows = append(m.Flows, sum)
	}
	slices.SortStableFunc(m.Flows, func(a, b Flow) int {
		return cmp.Compare(b.Bytes+b.Read+b.Written, a.Bytes+a.Read+a.Written)
	})
}

func sumOf(flows []Flow) Flow {
	sum := Flow{Line: flows[0].Line, Kind: flows[0].Kind}
	for _, f := range flows {
		sum.Bytes, sum.Wait = sum.Bytes+f.Bytes, sum.Wait+f.Wait
		sum.Read, sum.Written = sum.Read+f.Read, sum.Written+f.Written
	}
	return sum
}

// describeSecondSpace is a line of the report, or "".
func (m *Memory) describeSecondSpace() string {
	if m.Offloaded == 0 {
		return ""
	}
	return fmt.Sprintf("The second space is %s (%s bytes). %s.\n", host.Size(m.Offloaded),
		humanize.Comma(int64(m.Offloaded)), describeTraffic(m.peakRoutine.plan, "A"))
}

func describeTraffic(plan *build.Plan, article string) string {
	return fmt.Sprintf("%s step reads %s of it and writes %s, at an assumed %s/s", article,
		host.Size(plan.Moved[launch.In]), host.Size(plan.Moved[launch.Out]),
		humanize.SIWithDigits(plan.Offload.Bandwidth, 1, "B"))
}

func (m *Memory) flowTable() *table {
	t := &table{title: "Offloaded, by line (held, read in a step, written, waited for)", numbers: 4}
	add := func(f Flow, cells ...string) {
		t.add(append([]string{host.Size(f.Bytes), host.Size(f.Read), host.Size(f.Written), "+" + percent(f.Wait)},
			cells...)...)
	}
	for i, f := range m.Flows {
		if i == mostRows {
			add(sumOf(m.Flows[i:]), fmt.Sprintf("%d others", len(m.Flows)-i))
			break
		}
		add(f, f.String(), f.Kind, f.code())
	}
	return t
}

// offloadAdvice says what a second space of any size would reach, or is "" if that is no better than the least plan.
func offloadAdvice(refused *build.BudgetError) string {
	least, flag := refused.Least, refused.Least.Offload.Flag
	if least.Offload.Enabled {
		flag = "more room to offload to"
	}
	if least.Offload.Enabled && least.Offload.Budget == 0 || flag == "" {
		return ""
	}
	plan, err := least.WithOffloading().Within(build.Bytes(refused.Budget))
	reach := "it fits"
	if over, ok := errors.AsType[*build.BudgetError](err); ok {
		plan, reach = over.Least, "the least is --budget "+budgetFor(over.Least.Arena)
	}
	const worthIt = 0.9
	if plan == nil || err != nil && float64(plan.Arena) > worthIt*float64(least.Arena) {
		return ""
	}
	return fmt.Sprintf("With %s, %s, for about %s more time than without a budget: %s is offloaded, and %s.",
		flag, reach, percent(plan.Recompute), host.Size(plan.Launch.Offloaded), describeTraffic(plan, "a"))
}
