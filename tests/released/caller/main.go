// Command caller uses tc's exported packages as a program written against the first release could.
package main

import (
	"errors"
	"fmt"
	"io/fs"

	"tc/codegen"
	"tc/codegen/c"
	"tc/codegen/cu"
	"tc/compiler"
	"tc/cpu"
	"tc/cuda"
	"tc/examples"
	"tc/lang"
	"tc/planner"
	"tc/planner/check"
	"tc/stdlib"
)

const text = `import nn
import optim
import data
const  width=4
net = nn.Linear(2, width)
opt = optim.SGD(net)
train fit(data = data.csv("rows.csv", target = "kind"), steps = 7, accumulate = 2) {
    input x: f32[8, 2]
    minimize(mean(relu(net(x))), opt)
}
eval test(every = 3) {
    input x: f32[8, 2]
    output(y = net(x))
}
`

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	syntax()
	plans()
	programs()
	targets()
}

func syntax() {
	source := lang.NewSource("model.tl", []byte(text))
	blocks := 0
	for _, statement := range must(lang.Parse(source)).Stmts {
		lang.Inspect(statement, func(n lang.Node) bool {
			if _, ok := n.(*lang.Block); ok {
				blocks++
			}
			return true
		})
	}
	fmt.Println("blocks:", blocks, "formatted:", must(lang.Format(source)) != text)
	fmt.Println("files:", len(must(fs.ReadFile(stdlib.FS, "nn.tl"))) > 0,
		len(must(fs.ReadFile(examples.FS, "sort/model.tl"))) > 0)
}

// plans reverses a chain of four values.
func plans() {
	p := &planner.Problem{Align: 1, Buffers: make([]planner.Buffer, 8)}
	for i := range 4 {
		p.Buffers[i].Bytes, p.Buffers[4+i].Bytes = 100, 1
		p.Ops = append(p.Ops, planner.Op{Reads: []int{i - 1}[:min(i, 1)], Writes: []int{i}, Cost: 1})
	}
	for i := range 4 {
		p.Ops = append(p.Ops, planner.Op{
			Reads: []int{3 - i, 3 + i}[:min(i+1, 2)], Writes: []int{4 + i}, Once: true, Backward: true,
		})
	}
	plain, fitted := must(planner.Plain(p)), must(planner.Fit(p, 310))
	_, err := planner.Fit(p, 10)
	var over *planner.BudgetError
	fmt.Println("plans:", plain.Live, fitted.Bytes <= 310, check.Plan(p, fitted, 310), errors.As(err, &over),
		must(planner.Least(p)).Bytes == over.Least.Bytes, len(must(planner.Tradeoff(p))) > 1)
}

// compile makes the set of kernels, whose type a caller cannot name.
func compile[Graph, Set, Sequence any](f func(Graph, compiler.Options, *Set) Sequence, g Graph) Sequence {
	return f(g, compiler.Options{Target: c.Target, Precision: "f32", Disable: compiler.Optimizations[:1]}, new(Set))
}

func programs() {
	observed := false
	p, warnings, err := compiler.Evaluate("model.tl", compiler.Source{
		Set:        map[string]string{"width": "5"},
		ReadFile:   func(string) ([]byte, error) { return []byte(text), nil },
		ShortBatch: map[string]int{"test": 3},
		Observe:    func(o compiler.Observation) { observed = observed || o.Type != nil },
	})
	fmt.Println("evaluated:", err, len(warnings), observed, p.Files[0].Name, p.Consts[0].Name, p.Consts[0].Value)
	fmt.Println("variable:", p.Vars[0].Name, p.Vars[0].Type, p.Vars[0].Bytes(), p.Vars[0].Origin.Span.Line)
	fmt.Println("train:", p.Train.Name, p.Train.Steps, p.Train.Accumulate,
		p.Train.Source.Path, p.Train.Source.Target, p.Train.Early != nil)
	for _, block := range p.Blocks() {
		fmt.Println("block:", block.Name, block.Main.Inputs[0].Type, len(block.Main.Nodes()) > 0, block.Short != nil)
	}
	fmt.Println("graphs:", len(p.Graphs()), p.Evals[0].Short.Results[0].Node.Type)

	call := compile(compiler.Compile, p.Evals[0].Main).Calls[0]
	code := must(cu.Generate(call.Kernel, "f32", cu.DefaultArch))
	var gemm *cu.Gemm = code.Gemm
	fmt.Println("kernel:", call.Kernel.Name(), c.Target.Seconds(call.Kernel) > 0,
		gemm.M, gemm.N, gemm.K, gemm.C == cu.None)
}

func targets() {
	arch := must(cu.ParseArch("sm_90"))
	fmt.Println("cuda:", arch, arch.TensorCores(), arch.SharedLimit(), arch.BlasWorkspace(),
		cu.Target(arch).Align, cuda.Headroom)
	fmt.Println("cpu:", c.Target.Name, cpu.DefaultThreads() > 0, cpu.ScratchBytes, len(c.Files(nil)) > 0)

	// What needs a device, or a launch list, has only to be there.
	_ = []any{
		codegen.Listing, codegen.NewWriter, (*codegen.Writer).Routine,
		cu.BiasAlign, cu.Matrix{Lead: 1}, cu.Entry{Name: ""},
		cpu.Build, cpu.Compiler, cpu.Open, cpu.Sources, cpu.Options{Threads: 1}, &cpu.NoCompilerError{},
		cuda.Blas, cuda.Build, cuda.Collectives, cuda.Compiler, cuda.Driver,
		cuda.Sources, cuda.Open, cuda.Find, cuda.GPUs,
		cuda.Options{Device: 0, Arch: arch}, cuda.Usage{Arena: 0},
		(*cuda.GPU).Free, (*cuda.Device).Submit, (*cuda.Device).Usage,
	}
}
