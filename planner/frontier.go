package planner

import (
	"cmp"
	"slices"
)

// maxGrowth bounds a plan's cost and steps, as multiples of the plain plan's.
const maxGrowth = 4

// largeProblem is the number of operations from which the frontier is sampled coarsely.
const largeProblem = 3000

// A grain says how densely the frontier is sampled.
type grain struct {
	stride    float64   // the share by which the budget falls from one trial to the next
	gain      float64   // the least share of the cost that is worth a trial
	exponents []float64 // of the eviction policies to try
}

var (
	fine   = grain{stride: 0.025, gain: 0.0002, exponents: []float64{0, 0.5, 1}}
	coarse = grain{stride: 0.1, gain: 0.015, exponents: []float64{0.5}}
)

// A frontier holds the candidates that no other beats in both live bytes and cost, smallest first.
type frontier []candidate

// within returns how many candidates keep at most live bytes. The last of them is the cheapest.
func (f frontier) within(live int) int {
	n, _ := slices.BinarySearchFunc(f, live+1, func(c candidate, live int) int { return cmp.Compare(c.live, live) })
	return n
}

// add reports whether c was kept. It replaces an equal, so that a search can cross a plateau.
func (f *frontier) add(c candidate) bool {
	from := f.within(c.live)
	if from > 0 && (*f)[from-1].cost <= c.cost {
		if old := (*f)[from-1]; old.cost < c.cost || old.live < c.live {
			return false
		}
	}
	if from > 0 && (*f)[from-1].live == c.live {
		from--
	}
	to := from
	for to < len(*f) && (*f)[to].cost >= c.cost {
		to++
	}
	*f = slices.Replace(*f, from, to, c)
	return true
}

func (s *search) maxSteps() int { return maxGrowth * len(s.origin.steps) }

// floor is the least that a candidate may cost. Without it, a budget that undid a checkpoint region
// would cost less than a larger one. The margin is for the rounding of sums in another order.
func (s *search) floor() float64 { return s.origin.cost * (1 - 1e-12) }

func (s *search) offer(c candidate) bool {
	if c.steps == nil || c.cost < s.floor() || c.cost > maxGrowth*s.origin.cost || len(c.steps) > s.maxSteps() {
		return false
	}
	c.cost = max(c.cost, s.origin.cost)
	return s.frontier.add(c)
}

// explore fills the frontier. Nothing in it knows the budget, so a larger one never costs more.
func (s *search) explore() {
	s.evictor = s.newEvictor()
	s.frontier = frontier{s.origin}
	if s.origin.live == 0 {
		return
	}
	grain := fine
	if len(s.ops) >= largeProblem {
		grain = coarse
	}
	for _, order := range s.startingOrders() {
		s.reverseChains(order, max(grain.gain, 0.005))
		s.descend(s.replayRegions(order), grain)
	}
	s.improveFrontier()
	s.dropExtravagant()
}

// dropExtravagant cuts the frontier where the last bytes stop being worth their price: half the
// plain cost must save a hundredth of all that the step holds.
func (s *search) dropExtravagant() {
	resident := 0
	for b, buf := range s.problem.Buffers {
		if buf.External && s.values[b].writer == none {
			resident += buf.Bytes
		}
	}
	price := func(c candidate) float64 { return float64(resident+c.live) * (50*s.origin.cost + c.cost) }
	worthIt := slices.MinFunc(s.frontier, func(a, b candidate) int { return cmp.Compare(price(a), price(b)) })
	s.frontier = s.frontier[s.frontier.within(worthIt.live)-1:]
}

// startingOrders returns the plain plan's order, and another if it leaves a budget clearly more to drop.
func (s *search) startingOrders() []schedule {
	fixed := &graph{ops: s.ops, values: slices.Clone(s.values)}
	for b, v := range s.values {
		if v.size > 0 && s.replayable(id(b)) {
			fixed.values[b].size = 0
		}
	}
	orders, least := []schedule{s.orders[0]}, fixed.measure(s.orders[0]).live
	for _, order := range s.orders[1:] {
		if live := fixed.measure(order).live; live < least-least/20 {
			orders, least = append(orders[:1], order), live
		}
	}
	return orders
}

// descend evicts at ever lower budgets, both afresh and from the best schedule so far.
func (s *search) descend(base schedule, g grain) {
	const patience = 0.5 // how far the budget may fall without a gain from starting afresh
	lastGain := s.origin.live
	for budget := s.origin.live; budget > 0 && budget >= s.frontier[0].live*3/4; {
		budget -= max(int(g.stride*float64(budget)), 1)
		n := s.frontier.within(budget)
		above := s.frontier[min(n, len(s.frontier)-1)]
		worthFilling := n == 0 || s.frontier[n-1].cost > above.cost*(1+g.gain)
		maxSteps := 2 * s.maxSteps()
		if n > 0 { // a schedule far longer than one that fits already is a lost cause
			maxSteps = 3 * len(s.frontier[n-1].steps) / 2
		}
		for _, exponent := range g.exponents {
			p := policy{exponent: exponent}
			if float64(budget) > patience*float64(lastGain) && s.offer(s.shrink(base, budget, maxSteps, s.floor(), p)) {
				lastGain = budget
			}
			if worthFilling {
				s.offer(s.shrink(above.steps, budget, maxSteps, s.floor(), p))
			}
		}
	}
}

// shrink evicts down to the budget, then takes back the evictions that proved needless. On failure
// the candidate has no steps.
func (s *search) shrink(base schedule, budget, maxSteps int, floor float64, p policy) candidate {
	steps := s.evictor.fit(base, budget, maxSteps, p)
	if steps == nil {
		return candidate{}
	}
	return s.trim(steps, budget, floor)
}
