package report

import (
	"embed"
	"html/template"
	"io"
	"slices"
	"strings"

	"tc/internal/base/diag"
)

var (
	//go:embed page/page.html
	pageHTML string
	//go:embed page/page.css
	pageCSS template.CSS
	//go:embed page/*.js
	pageScripts embed.FS
)

// pageScript joins the scripts, each after those that it uses as it starts.
func pageScript() (script template.JS) {
	for _, name := range []string{"plan", "charts", "tables", "page"} {
		text, _ := pageScripts.ReadFile("page/" + name + ".js") // it is embedded
		script += template.JS(text)
	}
	return script
}

// pageData is the JSON that the page draws. Launches and allocations are stored as columns of numbers, so
// that a hundred thousand of them load quickly.
type pageData struct {
	Title      string        `json:"title"`
	Arena      int           `json:"arena"`
	Unbudgeted int           `json:"unbudgeted"`
	Budget     int           `json:"budget"`
	Recompute  float64       `json:"recompute"`
	Kinds      []string      `json:"kinds"`
	Activities []string      `json:"activities"`
	Files      []pageFile    `json:"files"`
	Places     []pagePlace   `json:"places"`
	Tensors    []string      `json:"tensors"`
	Routines   []pageRoutine `json:"routines"` // the one with the peak first
	Budgets    []pageBudget  `json:"budgets"`
	Recomputed []pageRepeat  `json:"recomputed"`
	Offloaded  int           `json:"offloaded"`
	Flows      []pageFlow    `json:"flows"`

	files   numbering[*diag.File]
	places  numbering[pagePlace]
	tensors numbering[string]
}

type pageFile struct {
	Name  string   `json:"name"`
	Lines []string `json:"lines"`
}

type pagePlace struct {
	File int    `json:"file"`
	Line int    `json:"line"`
	Path string `json:"path"`
}

type pageBudget struct {
	Flag      string  `json:"flag"`
	Arena     int     `json:"arena"`
	Recompute float64 `json:"recompute"`
	IsThis    bool    `json:"is_this"`
}

type pageRepeat struct {
	Place int     `json:"place"`
	Op    string  `json:"op"`
	Times int     `json:"times"`
	Time  float64 `json:"time"`
}

type pageFlow struct {
	Flow
	Place int `json:"place"`
}

type pageRoutine struct {
	Name        string           `json:"name"`
	Base        int              `json:"base"`
	Launches    map[string][]int `json:"launches"`
	Allocations map[string][]int `json:"allocations"`
}

// A numbering gives each different value its position in a list.
type numbering[T comparable] struct {
	list    []T
	numbers map[T]int
}

func (n *numbering[T]) of(v T) int {
	number, ok := n.numbers[v]
	if !ok {
		if n.numbers == nil {
			n.numbers = map[T]int{}
		}
		number, n.list = len(n.list), append(n.list, v)
		n.numbers[v] = number
	}
	return number
}

// WriteHTML writes the report as one page that needs no network. The budget is in bytes, or 0. If the
// arena is larger, the page says that it was refused.
func (m *Memory) WriteHTML(w io.Writer, title string, budget int, tradeoff []Point) error {
	d := &pageData{
		Title: title, Arena: m.Arena, Unbudgeted: m.Unbudgeted, Budget: budget, Recompute: m.Recompute,
		Activities: activities, Budgets: m.budgets(tradeoff), Recomputed: []pageRepeat{}, Offloaded: m.Offloaded,
	}
	for kind := range Padding {
		d.Kinds = append(d.Kinds, kind.String())
	}
	for _, file := range m.peakRoutine.plan.Program.Files {
		d.files.of(file)
	}
	for _, u := range m.blocks() {
		d.Routines = append(d.Routines, d.routine(u))
	}
	for _, r := range m.Recomputed {
		d.Recomputed = append(d.Recomputed, pageRepeat{d.place(r.Line), r.Op, r.Times, r.Time})
	}
	for _, f := range m.Flows {
		d.Flows = append(d.Flows, pageFlow{f, d.place(f.Line)})
	}
	for _, file := range d.files.list {
		d.Files = append(d.Files, pageFile{file.Name, strings.Split(strings.TrimRight(file.Text, "\r\n"), "\n")})
	}
	d.Places, d.Tensors = d.places.list, d.tensors.list
	page := template.Must(template.New("page").Parse(pageHTML))
	return page.Execute(w, map[string]any{"Data": d, "Style": pageCSS, "Script": pageScript()})
}

// budgets is the curve with this plan on it, which need not be one of the curve's own.
func (m *Memory) budgets(tradeoff []Point) []pageBudget {
	budgets := []pageBudget{{budgetFor(m.Arena), m.Arena, m.Recompute, true}}
	for _, p := range tradeoff {
		if p.Arena != m.Arena {
			budgets = append(budgets, pageBudget{budgetFor(p.Arena), p.Arena, p.Recompute, false})
		}
	}
	slices.SortFunc(budgets, func(a, b pageBudget) int { return a.Arena - b.Arena })
	return budgets
}

func (d *pageData) place(l Line) int {
	return d.places.of(pagePlace{d.files.of(l.source), l.Line, l.Path})
}

func (d *pageData) routine(u *usage) pageRoutine {
	r := pageRoutine{Name: u.Name, Base: u.Base, Launches: map[string][]int{}, Allocations: map[string][]int{}}
	for launch := range u.live {
		at, nanoseconds := u.moment(launch), 1
		if launch < len(u.Schedule.Steps) {
			nanoseconds += int(1e9 * u.Problem.Ops[u.Schedule.Steps[launch].Op].Cost)
		}
		addRow(r.Launches, []string{"activity", "place", "time"},
			slices.Index(activities, at.Phase), d.place(at.Line), nanoseconds)
	}
	columns := []string{"kind", "tensor", "place", "offset", "bytes", "first", "counted", "last", "fixed", "replayed",
		"fetched", "sent"}
	flag := map[bool]int{true: 1}
	for _, a := range u.allocations {
		counted, _ := u.counted(a)
		tensor := d.tensors.of(contents([]allocation{a}) + " " + a.name)
		addRow(r.Allocations, columns, int(a.kind), tensor, d.place(lineOf(a.span, a.path)),
			a.offset, a.bytes, a.first, counted, a.last, flag[a.fixed], flag[a.replayed], flag[a.fetched], flag[a.sent])
	}
	return r
}

func addRow(table map[string][]int, columns []string, values ...int) {
	for i, column := range columns {
		table[column] = append(table[column], values[i])
	}
}
