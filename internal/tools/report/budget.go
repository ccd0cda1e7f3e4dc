package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"tc/compiler"
	"tc/internal/base/host"
	"tc/internal/driver/build"
	"tc/internal/ir/kernel"
	"tc/internal/ir/launch"
	"tc/internal/program"
)

// A Point is one plan on the curve of memory against time.
type Point struct {
	Arena     int     `json:"arena_bytes"`
	Recompute float64 `json:"recompute"`
	FLOPs     int64   `json:"flops"`
	Launches  int     `json:"launches"`
	Offloaded int     `json:"offloaded_bytes"`
	Moved     int     `json:"moved_bytes"`
	Written   int     `json:"written_bytes"`
}

// Tradeoff lists plans from the smallest arena to the one without a budget.
func Tradeoff(plan *build.Plan) ([]Point, error) {
	plans, err := plan.Tradeoff()
	points := make([]Point, len(plans))
	for i, p := range plans {
		points[i] = Point{Arena: p.Arena, Recompute: p.Recompute, Offloaded: p.Launch.Offloaded,
			Moved: p.Moved[launch.In] + p.Moved[launch.Out], Written: p.Moved[launch.Out]}
		points[i].FLOPs, points[i].Launches = work(p)
	}
	return points, err
}

// TradeoffTable writes points as text. Each budget is rounded up, so that it can be typed as it is.
func TradeoffTable(points []Point) string {
	t := &table{title: "Budget against extra time", numbers: 4}
	if slices.ContainsFunc(points, func(p Point) bool { return p.Offloaded > 0 }) {
		t.numbers = 7
	}
	add := func(cells ...string) { t.add(cells[:t.numbers]...) }
	add("--budget", "of the whole", "extra time", "extra FLOPs", "offloaded", "moved a step", "written")
	whole := points[len(points)-1]
	for _, p := range points {
		add(budgetFor(p.Arena), percent(float64(p.Arena)/float64(whole.Arena)), "+"+percent(p.Recompute),
			"+"+percent(float64(p.FLOPs-whole.FLOPs)/float64(max(whole.FLOPs, 1))),
			host.Size(p.Offloaded), host.Size(p.Moved), host.Size(p.Written))
	}
	return t.String()
}

// budgetFor is a value of --budget that is no less than bytes, in a unit that keeps it to about four digits.
func budgetFor(bytes int) string {
	size, unit := float64(bytes), ""
	for _, larger := range []string{"KiB", "MiB", "GiB"} {
		if size >= 10_000 {
			size, unit = size/1024, larger
		}
	}
	if size < 100 && unit != "" && size != math.Floor(size) {
		return fmt.Sprintf("%.1f%s", math.Ceil(size*10)/10, unit)
	}
	return fmt.Sprintf("%.0f%s", math.Ceil(size), unit)
}

// Refusal says why a budget cannot be met: the least that would do, what takes it, and what to change.
func Refusal(e *build.BudgetError) string {
	const lineRows = 5
	m := New(e.Least)
	var s strings.Builder
	fmt.Fprintf(&s, "the program does not fit in %s: the least that would do is %s (%d bytes)\n",
		host.Size(e.Budget), host.Size(m.Arena), m.Arena)
	s.WriteString(m.kindTable().String() + m.formatTable().String() + m.lineTable(lineRows).String() +
		m.wholeTable().String())
	t := &table{title: "What to change"}
	t.add(fmt.Sprintf("Give it --budget %s, or --budget min: about %s more time than without a budget.",
		budgetFor(m.Arena), percent(m.Recompute)))
	if advice := offloadAdvice(e); advice != "" {
		t.add(advice)
	}
	for _, advice := range m.advice(e.Budget) {
		t.add(advice)
	}
	return strings.TrimSuffix(s.String()+t.String(), "\n")
}

// advice suggests changes to the program that would bring it nearer to a budget.
func (m *Memory) advice(budget int) (advice []string) {
	of := func(kind Kind) int { return m.ByKind[kind.String()] }
	worthMentioning := m.Arena / 10
	if persistent := of(Parameters) + of(Optimizer) + of(State); persistent < budget {
		advice = append(advice, m.batchAdvice(budget))
		if m.peakRoutine.plan.Launch.Precision != kernel.BF16 && of(Activations)+of(Gradients) > worthMentioning {
			advice = append(advice, "Try --precision bf16, which halves most activations and their gradients.")
		}
	} else if m.Offloaded == 0 {
		advice = append(advice, fmt.Sprintf("Parameters and states alone take %s, whatever the batch, "+
			"so they must shrink or be offloaded.", host.Size(persistent)))
	}
	for _, saving := range m.Savings {
		advice = append(advice, saving.String())
	}
	if of(Optimizer) > worthMentioning {
		advice = append(advice, fmt.Sprintf("The optimizer keeps %s: train fewer parameters "+
			"(the others are then frozen), or use one with less state, such as Adafactor.", host.Size(of(Optimizer))))
	}
	return advice
}

// batchAdvice suggests a smaller batch. It takes a const that equals the first input's rows to be the batch size.
func (m *Memory) batchAdvice(budget int) string {
	const fit = "`tc plan --memory --fit CONST` finds the largest value of a const."
	u := m.peakRoutine
	if len(u.Inputs) == 0 {
		return "Make the block's tensors or the model smaller: " + fit
	}
	if len(u.Inputs[0].Shape) == 0 || u.Inputs[0].Shape[0] == 1 {
		return "Shorten the sequences, or shrink the images or the model: " + fit
	}
	advice := "Make the batch or the sequences smaller: " + fit
	isBatch := func(c program.Setting) bool { return c.IsInt && c.Value == fmt.Sprint(u.Inputs[0].Shape[0]) }
	if i := slices.IndexFunc(u.plan.Program.Consts, isBatch); i >= 0 {
		advice = fmt.Sprintf("Make the batch smaller: `tc plan --memory --fit %s --budget %s` finds the largest.",
			u.plan.Program.Consts[i].Name, budgetFor(budget))
	}
	switch {
	case u.Block == nil || u.Block != u.plan.Program.Train:
		return advice
	case compiler.MixesRows(u.Graph):
		return advice + " That changes the loss, since its rows depend on each other."
	}
	return advice + " `accumulate` keeps the rows of an update."
}
