package planner

import (
	"fmt"
	"math"
	"slices"
)

// Plain returns the plan without a budget: nothing runs twice, except in checkpoint regions.
func Plain(p *Problem) (*Plan, error) {
	s, err := start(p)
	if err != nil {
		return nil, err
	}
	return s.plain, nil
}

// A BudgetError says that no plan was found within a budget. Any budget of Least.Bytes or more is met.
type BudgetError struct{ Least *Plan }

func (e *BudgetError) Error() string {
	return fmt.Sprintf("the smallest plan found takes %d bytes", e.Least.Bytes)
}

// slack keeps a larger budget from giving a much slower plan than a smaller one. The frontier alone never does,
// but Fit goes on to improve its plan for the exact budget. It may gain at most this share of the plain cost,
// which is just under the 1% that the docs promise.
const slack = 0.0099

// Fit returns the cheapest plan found that takes at most budget bytes, or a *BudgetError.
func Fit(p *Problem, budget int) (*Plan, error) {
	s, err := start(p)
	if err != nil {
		return nil, err
	}
	if s.plain.Bytes <= budget {
		return s.plain, nil
	}
	s.explore()
	return (&Search{s}).Fit(budget)
}

// A Search has a problem's schedules, and plans it for any budget without searching again. One goroutine uses it at
// a time.
type Search struct{ *search }

// NewSearch searches for a problem's schedules.
func NewSearch(p *Problem) (*Search, error) {
	s, err := start(p)
	if err != nil {
		return nil, err
	}
	s.explore()
	return &Search{s}, nil
}

// Floor is a size that no plan of Fit goes under. It is much quicker to find than the least plan.
func (s *Search) Floor() int { return s.frontier[0].live }

// Fit is the package's Fit.
func (s *Search) Fit(budget int) (*Plan, error) {
	if s.plain.Bytes <= budget {
		return s.plain, nil
	}
	best := s.cheapest(budget)
	if best == nil {
		return nil, &BudgetError{Least: s.least()}
	}
	minCost := max(s.minCost(), best.cost-slack*s.baseline.cost)
	// Padding may push an improved schedule over the budget. If so, aim lower by the excess, and try again.
	const maxTries = 3
	for live, tries := budget, maxTries; tries > 0 && live >= best.live; tries-- {
		c := s.improve(*best, live, minCost)
		if c.cost >= best.cost {
			break
		}
		plan := s.layout(c.steps, budgetEffort)
		if plan.Bytes <= budget {
			return plan, nil
		}
		live = c.live - (plan.Bytes - budget)
	}
	return best.plan, nil
}

// Least returns the smallest plan found within four times the cost and the steps of the plain one. It rejects a
// plan that adds 50% to the plain cost to save under 1% of the memory.
func Least(p *Problem) (*Plan, error) {
	s, err := start(p)
	if err != nil {
		return nil, err
	}
	s.explore()
	return s.least(), nil
}

// Tradeoff returns plans from the least to the plain one, each larger and no more costly than the one
// before. There are 8 to 12, unless the problem has fewer that differ.
func Tradeoff(p *Problem) ([]*Plan, error) {
	const fewest, most = 8, 12
	s, err := start(p)
	if err != nil {
		return nil, err
	}
	s.explore()
	least := s.least()
	if least == s.plain {
		return []*Plan{least}, nil
	}
	ratio := float64(s.plain.Bytes) / float64(max(least.Bytes, 1))
	var rows []*Plan
	// Try budgets at equal ratios between the two ends, twice as many each time, until enough plans differ.
	const maxBudgets = 500
	for budgets := most - 1; len(rows) < fewest && budgets < maxBudgets; budgets *= 2 {
		rows = []*Plan{least}
		for i := 1; i < budgets; i++ {
			budget := int(float64(least.Bytes) * math.Pow(ratio, float64(i)/float64(budgets)))
			if c := s.cheapest(budget); c != nil && c.plan.Bytes > least.Bytes && c.plan.Bytes < s.plain.Bytes {
				rows = append(rows, c.plan)
			}
		}
		rows = append(slices.Compact(rows), s.plain)
	}
	if extra := len(rows) - most; extra > 0 {
		for i := range most {
			rows[i] = rows[i+i*extra/(most-1)]
		}
		rows = rows[:most]
	}
	return rows, nil
}

// cheapest returns the best candidate that still fits the budget once it is placed, if there is one.
func (s *search) cheapest(budget int) *candidate {
	for i := s.frontier.within(budget) - 1; i >= 0; i-- {
		if c := &s.frontier[i]; s.placed(c).Bytes <= budget {
			return c
		}
	}
	return nil
}

// least returns the plan that is smallest once it is placed. At a tie it prefers the cheaper.
func (s *search) least() *Plan {
	least := s.plain
	for i := 0; i < len(s.frontier) && s.frontier[i].live <= least.Bytes; i++ {
		plan := s.placed(&s.frontier[i])
		if plan.Bytes < least.Bytes || plan.Bytes == least.Bytes && least != s.plain {
			least = plan
		}
	}
	return least
}

// placed returns a candidate's plan, and lays it out the first time.
func (s *search) placed(c *candidate) *Plan {
	if c.plan == nil {
		c.plan = s.layout(c.steps, budgetEffort)
	}
	return c.plan
}

// A search holds what is known about one problem.
type search struct {
	*graph
	plain    *Plan
	baseline candidate  // the plain plan's schedule
	rank     []int      // of each operation in the given order
	orders   []schedule // without replays; the plain plan's comes first

	frontier frontier
	evictor  *evictor
}

// start makes the plain plan, from the order with the lowest peak.
func start(p *Problem) (*search, error) {
	g, err := newGraph(p)
	if err != nil {
		return nil, err
	}
	given, err := g.givenOrder()
	if err != nil {
		return nil, err
	}
	s := &search{graph: g, rank: make([]int, len(given))}
	for i, u := range given {
		s.rank[u] = i
	}
	for _, style := range orderStyles {
		s.orders = append(s.orders, g.reorder(given, style))
	}
	s.orders = append(s.orders, given)
	var c candidate
	for i, order := range s.orders {
		c = g.measure(g.replayRegions(order))
		if i == 0 || c.live < s.baseline.live {
			s.baseline = c
			s.orders[0], s.orders[i] = order, s.orders[0]
		}
	}
	s.plain = g.layout(s.baseline.steps, plainEffort)
	// Padding can undo a small gain over the given order, which was measured last.
	if s.baseline.live < c.live && c.live < s.plain.Bytes {
		if plan := g.layout(c.steps, budgetEffort); plan.Bytes < s.plain.Bytes {
			s.plain, s.baseline = plan, c
		}
	}
	s.baseline.plan = s.plain
	return s, nil
}
