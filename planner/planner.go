package planner

// Plain returns the plan without a budget: nothing runs twice, except in checkpoint regions.
func Plain(p *Problem) (*Plan, error) {
	s, err := start(p)
	if err != nil {
		return nil, err
	}
	return s.plain, nil
}

// A search holds what is known about one problem.
type search struct {
	*graph
	plain  *Plan
	origin candidate  // the plain plan's schedule
	orders []schedule // without replays; the plain plan's comes first
}

// start makes the plain plan, from the order that keeps least live.
func start(p *Problem) (*search, error) {
	g, err := newGraph(p)
	if err != nil {
		return nil, err
	}
	given, err := g.givenOrder()
	if err != nil {
		return nil, err
	}
	s := &search{graph: g}
	for _, style := range orderStyles {
		s.orders = append(s.orders, g.reorder(given, style))
	}
	s.orders = append(s.orders, given)
	var c candidate
	for i, order := range s.orders {
		if c = g.measure(g.replayRegions(order)); i == 0 || c.live < s.origin.live {
			s.origin = c
			s.orders[0], s.orders[i] = order, s.orders[0]
		}
	}
	s.plain = g.layout(s.origin.steps)
	// Padding can undo a small gain over the given order, which was measured last.
	if s.origin.live < c.live && c.live < s.plain.Bytes {
		if plan := g.layout(c.steps); plan.Bytes < s.plain.Bytes {
			s.plain, s.origin = plan, c
		}
	}
	return s, nil
}
