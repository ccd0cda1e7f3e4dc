package planner

// This file builds the frontier: the best schedules found, over the whole range from least memory to least cost.

import (
	"cmp"
	"slices"
)

// maxGrowth bounds a plan's cost and steps, as multiples of the plain plan's.
const maxGrowth = 4

// largeProblem is the number of operations from which the frontier is sampled coarsely.
const largeProblem = 3000

// minChainGain is the least share of the forward runs that one binomial schedule must save over the last.
const minChainGain = 0.005

// A sampling says how densely the frontier is sampled.
type sampling struct {
	stride    float64   // the share by which the budget falls from one trial to the next
	gain      float64   // the least share of the cost that is worth a trial
	exponents []float64 // of the eviction policies to try
}

var (
	fine   = sampling{stride: 0.025, gain: 0.0002, exponents: []float64{0, 0.5, 1}}
	coarse = sampling{stride: 0.1, gain: 0.015, exponents: []float64{0.5}}
)

// A frontier holds the candidates that no other beats in both live bytes and cost, smallest first.
type frontier []candidate

// within returns how many candidates keep at most live bytes. The last of them is the cheapest.
func (f frontier) within(live int) int {
	n, _ := slices.BinarySearchFunc(f, live+1, func(c candidate, live int) int { return cmp.Compare(c.live, live) })
	return n
}

// add reports whether c was kept. It replaces a candidate of the same size and cost, so that the local search
// can move on through schedules that are equally good.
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

func (s *search) maxSteps() int { return maxGrowth * len(s.baseline.steps) }

// minCost is the least that a candidate may cost. Without it, a budget that undid a checkpoint region would
// cost less than a larger one. The margin of 1e-12 allows for the rounding of sums in another order.
func (s *search) minCost() float64 { return s.baseline.cost * (1 - 1e-12) }

// offer adds a candidate to the frontier if it is within the limits and no other beats it, and reports whether it did.
func (s *search) offer(c candidate) bool {
	if c.steps == nil || c.cost < s.minCost() || c.cost > maxGrowth*s.baseline.cost || len(c.steps) > s.maxSteps() {
		return false
	}
	c.cost = max(c.cost, s.baseline.cost)
	return s.frontier.add(c)
}

// explore fills the frontier. Nothing in it knows the budget, so a larger one never costs more.
func (s *search) explore() {
	s.evictor = s.newEvictor()
	s.frontier = frontier{s.baseline}
	if s.baseline.live == 0 {
		return
	}
	density := fine
	if len(s.ops) >= largeProblem {
		density = coarse
	}
	for _, order := range s.startingOrders() {
		s.reverseChains(order, max(density.gain, minChainGain))
		s.descend(s.replayRegions(order), density)
	}
	s.improveFrontier()
	s.dropPoorTrades()
}

// dropPoorTrades removes the smallest candidates if they cost much more time for very little memory. Adding 50%
// to the plain cost must save at least 1% of the memory, external buffers included.
func (s *search) dropPoorTrades() {
	// The frontier starts at the candidate with the least memory * (costOffset + cost), with the plain cost as
	// the unit. A cost that is higher by 0.5 makes that product about 1% larger.
	const costOffset = 50
	resident := 0
	for b, buf := range s.problem.Buffers {
		if buf.External && s.values[b].writer == none {
			resident += buf.Bytes
		}
	}
	price := func(c candidate) float64 { return float64(resident+c.live) * (costOffset*s.baseline.cost + c.cost) }
	smallest := slices.MinFunc(s.frontier, func(a, b candidate) int { return cmp.Compare(price(a), price(b)) })
	s.frontier = s.frontier[s.frontier.within(smallest.live)-1:]
}

// startingOrders returns the orders to search from. One is the plain plan's. Another is added if it has a
// clearly lower peak of the values that cannot be replayed, since no budget can go under that peak.
func (s *search) startingOrders() []schedule {
	const clearGainDivisor = 20 // clearly lower is by 5%
	fixed := &graph{ops: s.ops, values: slices.Clone(s.values)}
	for b, v := range s.values {
		if v.size > 0 && s.replayable(id(b)) {
			fixed.values[b].size = 0
		}
	}
	orders, least := []schedule{s.orders[0]}, fixed.measure(s.orders[0]).live
	for _, order := range s.orders[1:] {
		if live := fixed.measure(order).live; live < least-least/clearGainDivisor {
			orders, least = append(orders[:1], order), live
		}
	}
	return orders
}

// descend runs the evictor at ever lower budgets, down to 3/4 of the smallest candidate so far. At each budget
// it starts once from base, and once from the frontier's nearest schedule above the budget.
func (s *search) descend(base schedule, g sampling) {
	// It stops starting from base once the budget is under this share of the last at which that gained anything.
	const patience = 0.5
	lastGain := s.baseline.live
	for budget := s.baseline.live; budget > 0 && budget >= s.frontier[0].live*3/4; {
		budget -= max(int(g.stride*float64(budget)), 1)
		n := s.frontier.within(budget)
		above := s.frontier[min(n, len(s.frontier)-1)]
		worthFilling := n == 0 || s.frontier[n-1].cost > above.cost*(1+g.gain)
		maxSteps := 2 * s.maxSteps() // before pruning and trimming, which shorten it
		if n > 0 {                   // give up on a schedule that is 50% longer than one that already fits
			maxSteps = 3 * len(s.frontier[n-1].steps) / 2
		}
		for _, exponent := range g.exponents {
			p := policy{exponent: exponent}
			fromBase := float64(budget) > patience*float64(lastGain)
			if fromBase && s.offer(s.shrink(base, budget, maxSteps, s.minCost(), p)) {
				lastGain = budget
			}
			if worthFilling {
				s.offer(s.shrink(above.steps, budget, maxSteps, s.minCost(), p))
			}
		}
	}
}

// shrink evicts down to the budget, then takes back the evictions that proved needless. On failure
// the candidate has no steps.
func (s *search) shrink(base schedule, budget, maxSteps int, minCost float64, p policy) candidate {
	steps := s.evictor.fit(base, budget, maxSteps, p)
	if steps == nil {
		return candidate{}
	}
	return s.trim(steps, budget, minCost)
}
