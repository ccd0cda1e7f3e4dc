package stdlib_test

import (
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"tc/codegen/c"
	"tc/cpu"
	"tc/internal/devicetest"
	"tc/internal/driver/build"
	"tc/internal/ir/kernel"
	"tc/internal/ir/launch"
	"tc/internal/program"
	"tc/internal/runtime/device"
	"tc/internal/runtime/interp"
)

// A recording is a line of testdata/pytorch.tsv: PyTorch's result for one case of testdata/cases.txt.
type recording struct {
	text              string
	setup, expression string
	result            string // the type, or "error"
	sums              []weightedSum
}

// A weightedSum is a checksum of one tensor.
type weightedSum struct {
	of     string // the result y, a layer's state, or "d:" and the name of what a gradient is taken by
	value  float64
	length float64 // the tensor's Euclidean norm, which scales the tolerance
}

func recordings(t *testing.T) (all []recording) {
	data, err := os.ReadFile("testdata/pytorch.tsv")
	must(t, err)
	for _, line := range strings.Split(strings.TrimSpace(string(data)), "\n")[1:] {
		fields := append(strings.Split(line, "\t"), "")
		r := recording{text: fields[0], expression: fields[0], result: fields[1]}
		if setup, expression, ok := strings.Cut(r.text, "; "); ok {
			r.setup, r.expression = setup, expression
		}
		for field := range strings.FieldsSeq(fields[2]) {
			var s weightedSum
			_, err := fmt.Sscan(strings.NewReplacer("=", " ", "~", " ").Replace(field), &s.of, &s.value, &s.length)
			must(t, err)
			r.sums = append(r.sums, s)
		}
		all = append(all, r)
	}
	return all
}

// trains reports whether the case tests an optimizer.
func (r recording) trains() bool { return strings.HasPrefix(r.setup, "optim.") }

var operandName = regexp.MustCompile(`\b([abcptnum]|i\d+)_([\d_]*)\b`)

// operands declares the tensors that the case names, as testdata/cases.txt describes. They are variables, so that
// the compiler cannot fold them away.
func (r recording) operands() string {
	var lines []string
	for _, match := range operandName.FindAllStringSubmatch(r.text, -1) {
		name, kind := match[0], match[1]
		args := fmt.Sprintf("([%s], %d)", strings.ReplaceAll(match[2], "_", ", "), kind[0])
		noise, hashed := "probe.noise"+args, "probe.hashed"+args
		line, ok := map[byte]string{
			'p': "param " + name + " = abs(" + noise + ") + 0.125",
			't': "param " + name + " = floor(" + noise + ")",
			'n': "state " + name + " = " + hashed + " % 9 - 4",
			'i': "state " + name + " = " + hashed + " % " + kind[1:],
			'u': "state " + name + " = u8(" + hashed + ")",
			'm': "state " + name + " = " + noise + " > 0",
		}[kind[0]]
		if !ok {
			line = "param " + name + " = " + noise
		}
		if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "\n")
}

// model writes the case as a model, whose `check` reports the sums as sum_<id>_0, sum_<id>_1, ...
func (r recording) model(id int) string {
	lines := []string{fmt.Sprintf("model Case%d {", id), r.operands()}
	if r.setup != "" {
		lines = append(lines, "layer = "+r.setup)
	}
	lines = append(lines, "fn check() {")
	switch {
	case r.trains():
		// y is how far a_7 has moved from its initial value, whose seed is the letter a: 97.
		lines = append(lines, "minimize(probe.total(sin(a_7)), layer)", "y = a_7 - probe.noise([7], 97)")
	case r.setup != "":
		lines = append(lines, "for i, p in enumerate(parameters(layer)) { set p = probe.noise(p.shape, i + 1) }")
		fallthrough
	default:
		lines = append(lines, "y = tensor("+r.expression+")")
	}
	if r.result != "error" {
		const checkType = `assert(str(y.dtype) + str(y.shape) == %q, "the result is " + str(y.dtype) + str(y.shape))`
		lines = append(lines, fmt.Sprintf(checkType, r.result))
	}
	for i, s := range r.sums {
		value := "probe.total(" + s.of + ")"
		if x, ok := strings.CutPrefix(s.of, "d:"); ok {
			value = "probe.slope(y, " + x + ")"
		}
		lines = append(lines, fmt.Sprintf("report(sum_%d_%d = %s)", id, i, value))
	}
	return strings.Join(lines, "\n") + fmt.Sprintf("\n}\n}\ncase%d = Case%[1]d()\n", id)
}

func programOf(cases ...recording) string {
	text, calls := "import \"probe.tl\"\nfn frozen(layer, x) { eval_mode { return layer(x) } }\n", ""
	for id, r := range cases {
		text += r.model(id)
		calls += "case" + strconv.Itoa(id) + ".check()\n"
	}
	return text + "train fit {\n" + calls + "}\n"
}

// compare runs the cases as one program, and checks each weighted sum against PyTorch's.
func compare(t *testing.T, open func(*program.Program) device.Device, cases ...recording) {
	const optimizerSteps = 6 // as in testdata/record.py
	p, _, err := evaluate(programOf(cases...))
	if err != nil {
		t.Errorf("%s: %v; PyTorch gives %s", cases[0].text, err, cases[0].result)
		return
	}
	steps := 1
	if cases[0].trains() {
		steps = optimizerSteps
	}
	got := run(t, p, open(p), steps)
	if _, ok := got["bad index"]; ok {
		t.Errorf("%s: an index was refused", cases[0].text)
	}
	for id, r := range cases {
		for i, want := range r.sums {
			sum := got[fmt.Sprintf("sum_%d_%d", id, i)].At(0)
			if !(math.Abs(sum-want.value) <= 2e-5*want.length+2e-6) {
				t.Errorf("%s: the weighted sum of %s is %.7g, and PyTorch's %.7g", r.text, want.of, sum, want.value)
			}
		}
	}
}

// accepted returns the cases for which PyTorch raised no error.
func accepted(t *testing.T) []recording {
	return slices.DeleteFunc(recordings(t), func(r recording) bool { return r.result == "error" })
}

func TestValuesAndGradientsArePyTorchs(t *testing.T) {
	t.Parallel()
	for _, r := range accepted(t) {
		compare(t, interp.Open, r)
	}
}

// onBackend plans a program for the CPU, and opens it with a back end.
func onBackend(t *testing.T, open func(*launch.Program) (device.Device, error)) func(*program.Program) device.Device {
	return func(p *program.Program) device.Device {
		plan, err := build.New(p, build.Options{Target: c.Target, Precision: kernel.F32})
		must(t, err)
		d, err := open(plan.Launch)
		must(t, err)
		return d
	}
}

func TestFusedKernelsGivePyTorchsValues(t *testing.T) {
	t.Parallel()
	for _, r := range accepted(t) {
		compare(t, onBackend(t, devicetest.Simulate), r)
	}
}

func TestGeneratedCodeGivesPyTorchsValues(t *testing.T) {
	if os.Getenv("TC_LONG_TESTS") == "" {
		t.Skip("set TC_LONG_TESTS=1 to build thousands of kernels")
	}
	open := func(p *launch.Program) (device.Device, error) { return cpu.Open(p, cpu.Options{}) }
	for cases := range slices.Chunk(slices.DeleteFunc(accepted(t), recording.trains), 100) {
		t.Run("", func(t *testing.T) { compare(t, onBackend(t, open), cases...) })
	}
	for _, r := range accepted(t) {
		if r.trains() {
			compare(t, onBackend(t, open), r)
		}
	}
}

func TestWhatPyTorchRefusesIsACompileError(t *testing.T) {
	t.Parallel()
	for _, r := range recordings(t) {
		if r.result != "error" {
			continue
		}
		// The built-in must catch the mistake itself: a graph.Misuse would not explain it.
		if _, _, err := evaluate(programOf(r)); err == nil || misuse.MatchString(err.Error()) {
			t.Errorf("%s: got %v", r.text, err)
		}
	}
}

// misuse matches the errors that do not come from a built-in's own checks.
var misuse = regexp.MustCompile(`cannot take \[|unknown name|expected`)
