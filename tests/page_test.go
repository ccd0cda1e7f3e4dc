package tests

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// A tab is headless Chromium, which gets real input events. Any error in a page's script fails the test.
type tab struct {
	*testing.T
	ctx context.Context
}

func newTab(t *testing.T) tab {
	browser, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("needs chromium")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(browser), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.StartTimeout(time.Minute))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, cancel := chromedp.NewContext(context.Background(), chromedp.WithAllocatorOptions(options...))
	t.Cleanup(cancel)
	return tab{t, ctx}
}

// watchPage comes before the page's script. It records errors, and the box of each text that is drawn on a canvas.
const watchPage = `<script>
const errors = [], drawn = [];
onerror = (message) => errors.push(message);
const fillText = CanvasRenderingContext2D.prototype.fillText;
CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
  const m = this.measureText(text);
  drawn.push({text, canvas: this.canvas, left: x - m.actualBoundingBoxLeft, right: x + m.actualBoundingBoxRight,
    top: y - m.actualBoundingBoxAscent, bottom: y + m.actualBoundingBoxDescent});
  fillText.call(this, text, x, y);
};
</script>`

func (b tab) open(page string, width int64, options ...chromedp.EmulateViewportOption) {
	b.Helper()
	watched := strings.Replace(string(read(b.T, page)), "<body>", "<body>"+watchPage, 1)
	path := write(b.T, filepath.Join(b.TempDir(), "watched.html"), watched)
	b.do(chromedp.EmulateViewport(width, 1000, options...), chromedp.Navigate("file://"+path))
}

func (b tab) do(actions ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	if err := chromedp.Do(b.ctx, actions...); err != nil {
		b.Fatal(err)
	}
	if errors := evaluate[string](b, `errors.join("; ")`); errors != "" {
		b.Fatal(errors)
	}
}

// evaluate waits for a frame, by which the page has had all input so far.
func evaluate[T any](b tab, expression string) T {
	b.Helper()
	script := "new Promise(requestAnimationFrame).then(() => " + expression + ")"
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
	if err != nil {
		b.Fatalf("%s: %v", expression, err)
	}
	return value
}

func (b tab) holds(conditions ...string) {
	b.Helper()
	for _, condition := range conditions {
		if !evaluate[bool](b, "Boolean("+condition+")") {
			b.Errorf("this is false: %s", condition)
		}
	}
}

func (b tab) shows(id, pattern string) {
	b.Helper()
	if text := evaluate[string](b, `$("`+id+`").innerText`); !regexp.MustCompile(pattern).MatchString(text) {
		b.Errorf("%s shows %q, want %s", id, text, pattern)
	}
}

// point brings a chart into view, and returns where on the screen it has two values. They may name it as c.
func (b tab) point(id, across, up string) (x, y float64) {
	b.Helper()
	at := evaluate[[2]float64](b, fmt.Sprintf(`{
		$(%[1]q).scrollIntoView({block: "center"});
		const box = $(%[1]q).getBoundingClientRect(), c = $(%[1]q).chart;
		return [box.left + c.x(%s), box.top + c.y(%s)];
	}`, id, across, up))
	return at[0], at[1]
}

func (b tab) touch(kind input.DispatchTouchEventType, points ...*input.TouchPoint) {
	b.Helper()
	params := input.DispatchTouchEventParams{Type: kind, TouchPoints: append([]*input.TouchPoint{}, points...)}
	if _, err := chromedp.Call(b.ctx, input.DispatchTouchEvent, params); err != nil {
		b.Fatal(err)
	}
}

func pageOf(t *testing.T, file string, flags ...string) (memoryPlan, string) {
	page := filepath.Join(t.TempDir(), "plan.html")
	return planOf(t, file, append(flags, "--html", page)...), page
}

const pageProgram = `import nn
import optim
layers_with_a_rather_long_name = nn.Sequential([nn.Sequential([nn.Linear(128, 128), tanh]) for i in range(12)])
opt = optim.SGD(layers_with_a_rather_long_name)
train fit {
    input x: f32[512, 128]
    minimize(mean(layers_with_a_rather_long_name(x)), opt)
}
`

// One browser serves all, since starting it takes longer than any of them.
func TestThePage(t *testing.T) {
	slow(t)
	browser := newTab(t).ctx
	model := write(t, filepath.Join(t.TempDir(), "model.tl"), pageProgram)
	plan, page := pageOf(t, model, "--budget", "77%")
	run := func(name string, test func(tab)) { t.Run(name, func(t *testing.T) { test(tab{t, browser}) }) }
	run("tables", func(b tab) { pageHasThePlansNumbers(b, plan, page) })
	run("mouse", func(b tab) { pageFollowsTheMouse(b, plan, page) })
	run("keyboard", func(b tab) { pageFollowsTheKeyboard(b, page) })
	run("touch", func(b tab) { pageFitsAPhone(b, page) })
	run("refused", func(b tab) { pageShowsTheLeastPlan(b, model) })
	run("offloaded", func(b tab) {
		plan, page := pageOf(b.T, model, "--budget=min", "--offload=away")
		b.open(page, 1400)
		b.shows("flows", "model.tl:")
		b.holds(fmt.Sprintf(`$("flows").caption.innerText.endsWith(size(%d))`, plan.Offloaded))
	})
	run("names", pageKeepsNamesAsText)
	run("workloads", func(b tab) {
		files := []string{workload("mlp"), example("decoder")}
		if os.Getenv("TC_LONG_TESTS") != "" {
			for _, name := range []string{
				"gpt", "dual_encoder", "resnet18", "recurrence", "attention_decoder", "digits", "shakespeare",
			} {
				files = append(files, workload(name))
			}
		}
		for _, file := range files {
			plan, page := pageOf(b.T, file)
			b.open(page, 1400)
			b.holds(fmt.Sprintf(`$("peak").dataset.bytes == %d`, plan.Live))
			x, y := b.point("map", "c.right / 3", "0")
			b.do(chromedp.MouseEvent(chromedp.MouseMoved, x, y-1))
			b.shows("tip", " of parameters\n")
		}
	})
}

func pageHasThePlansNumbers(b tab, plan memoryPlan, page string) {
	b.open(page, 1400)
	byLine, largest := map[int]int{}, 0
	for _, share := range plan.ByLine {
		if byLine[share.Line] += share.Bytes; byLine[share.Line] > byLine[largest] {
			largest = share.Line
		}
	}
	b.holds(fmt.Sprintf(`$("peak").dataset.bytes == %d`, plan.Live),
		fmt.Sprintf(`$("lines").rows[1].cells[0].innerText === size(%d)`, byLine[largest]),
		fmt.Sprintf(`$("lines").rows[1].cells[2].innerText === "model.tl:%d"`, largest),
		`$("buffers").rows.length === 9 && $("buffers").getBoundingClientRect().bottom < innerHeight`,
		`$("refusal").hidden`,
		`new Set([...kindColours, ...activityColours, highlight]).size ===
			data.kinds.length + data.activities.length + 1`,
		`duration(8.77e9, 8.77e9) === "8.77 s" && duration(1.2345e6, 1e4) === "1.2345 ms"`)
	b.shows("recomputed", `\+\d+\.\d%\t\d+\t\w+\tmodel.tl:\d+`)
	b.shows("budgets", fmt.Sprintf(`\t\+%.1f%%\tthis plan\n(?s:.*)\t100.0%%\t\+0.0%%`, 100*plan.Recompute))
}

func pageFollowsTheMouse(b tab, plan memoryPlan, page string) {
	b.open(page, 1400)
	x, y := b.point("map", "c.right / 2", "0")
	b.do(chromedp.MouseClickXY(x, y-1), chromedp.MouseEvent(chromedp.MouseMoved, 1, 1))
	b.shows("details", " of parameters\n")

	left, y := b.point("stack", "0", "c.high / 2")
	x, _ = b.point("stack", "c.right / 50", "0")
	b.do(chromedp.MouseEvent(chromedp.MousePressed, x, y, chromedp.ButtonLeft, chromedp.ClickCount(1)))
	before := evaluate[string](b, `$("stack").toDataURL()`)
	b.do(chromedp.MouseEvent(chromedp.MouseMoved, left-70, y-200, chromedp.ButtonLeft))
	if evaluate[string](b, `$("stack").toDataURL()`) == before {
		b.Error("the chart does not show the range that is being dragged")
	}
	b.do(chromedp.MouseEvent(chromedp.MouseReleased, left-70, y-200, chromedp.ButtonLeft, chromedp.ClickCount(1)))
	b.holds(`from < 1 && Math.abs(to / routine.start.at(-1) - 1 / 50) < 0.002`,
		`$("stack").chart.high < data.arena && $("stack").chart.low > 0`)
	b.shows("details", " of parameters\n")

	x, y = b.point("curve", "data.arena", "data.recompute")
	b.do(chromedp.MouseEvent(chromedp.MouseMoved, x, y))
	b.shows("tip", fmt.Sprintf(`^This plan, %.2f MiB: \+%.1f%% time`, float64(plan.Arena)/mib, 100*plan.Recompute))
}

func pageFollowsTheKeyboard(b tab, page string) {
	b.open(page, 1400)
	tabTo := func(condition string) {
		for presses := 0; !evaluate[bool](b, "document.activeElement."+condition); presses++ {
			if b.do(chromedp.KeyEvent(kb.Tab)); presses > 30 {
				b.Fatalf("the tab key never reaches %s", condition)
			}
		}
	}
	tabTo(`id === "map"`)
	b.do(chromedp.KeyEvent(kb.Home + kb.ArrowRight + kb.ArrowRight))
	b.shows("moment", "at launch 3 ")
	b.do(chromedp.KeyEvent(kb.ArrowUp + kb.ArrowUp))
	first := evaluate[int](b, "routine.allocations.offset[selected]")
	b.do(chromedp.KeyEvent(kb.ArrowDown + "++"))
	b.holds(fmt.Sprint("routine.allocations.offset[selected] < ", first), "to === routine.start.at(-1) / 4")
	b.do(chromedp.KeyEvent(kb.End))
	b.holds("from > 0 && to === routine.start.at(-1)")
	b.do(chromedp.KeyEvent("0" + kb.Escape))
	b.holds("from === 0")
	b.shows("details", "No buffer")

	tabTo(`matches("#buffers button")`)
	b.do(chromedp.KeyEvent(kb.Enter))
	b.holds(`document.activeElement.ariaPressed === "true"`,
		`$("details").innerText.startsWith(document.activeElement.innerText + ": ")`)
}

func pageFitsAPhone(b tab, page string) {
	b.open(page, 320, chromedp.EmulateMobile, chromedp.EmulateTouch)
	b.holds("innerWidth === 320 && document.documentElement.scrollWidth <= 320", "drawn.length > 20")
	faults := evaluate[[]string](b, `drawn.filter((a) => a.left < -1 || a.right > a.canvas.clientWidth + 1 ||
		a.top < 0 || drawn.some((b) => a.canvas === b.canvas && a.text !== b.text &&
			a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom)).map((a) => a.text)`)
	if len(faults) > 0 {
		b.Errorf("these labels overlap, or leave their chart: %q", faults)
	}
	b.do(chromedp.Tap("#closer"))
	b.holds("isZoomed()")
	b.do(chromedp.Tap("#whole"))
	b.holds("!isZoomed()")
	x, y := b.point("map", "c.right / 2", "0")
	b.do(chromedp.TapXY(x, y-1))
	b.shows("details", " of parameters\n")
	b.holds(`$("tip").hidden`)

	b.touch(input.DispatchTouchEventTypeTouchStart, &input.TouchPoint{X: x, Y: y - 50})
	for _, moved := range []float64{30, 60} {
		b.touch(input.DispatchTouchEventTypeTouchMove, &input.TouchPoint{X: x + moved, Y: y - 50})
	}
	b.touch(input.DispatchTouchEventTypeTouchEnd)
	b.holds("Math.abs(from / routine.start.at(-1) - 0.5) < 0.01 && to < 0.8 * routine.start.at(-1)")
}

func pageShowsTheLeastPlan(b tab, model string) {
	page := filepath.Join(b.TempDir(), "plan.html")
	output, err := command("plan", model, "--target=cpu", "--budget=1KiB", "--html", page).CombinedOutput()
	least := regexp.MustCompile(`would do is .* \((\d+) bytes\)`).FindSubmatch(output)
	if err == nil || least == nil {
		b.Fatalf("the budget was not refused: %s", output)
	}
	b.open(page, 1400)
	b.shows("refusal", "does not fit in 1.00 KiB")
	b.holds(fmt.Sprintf("data.arena === %s", least[1]))
}

func pageKeepsNamesAsText(b tab) {
	const markup = `</script><img src=x onerror=errors.push(1)>`
	program := "state s = ones(4) # " + markup + "\ntrain fit {\n set s += 1\n}\n"
	_, page := pageOf(b.T, write(b.T, filepath.Join(b.TempDir(), "<b>.tl"), program))
	b.open(page, 1400)
	b.holds(`!document.querySelector("img, b")`)
	b.shows("source", regexp.QuoteMeta(markup))
}
