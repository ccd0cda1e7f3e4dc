// Package interp runs a graph as it was first built, one primitive at a time, in plain Go. Every
// pass and back end is tested against it.
package interp

import (
	"bytes"
	"errors"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/internal/program"
	"tc/internal/runtime/device"
)

type interpreter struct {
	variables []*graph.Var
	graphs    []*graph.Graph
	vars      map[*graph.Var]tensor.Tensor
	waiting   [][][]byte // the results of each run that has not been collected
	peers     device.Peers
}

// Open returns a device that needs no compilation.
func Open(p *program.Program) device.Device { return OpenGraphs(p, p.Graphs(), nil) }

// OpenGraphs is Open with other graphs in the place of the program's. peers is nil unless there are several ranks.
func OpenGraphs(p *program.Program, graphs []*graph.Graph, peers device.Peers) device.Device {
	d := &interpreter{variables: p.Vars, graphs: graphs, vars: map[*graph.Var]tensor.Tensor{}, peers: peers}
	for _, v := range p.Vars {
		d.vars[v] = tensor.New(v.Type)
	}
	return d
}

func (d *interpreter) Write(variable, offset int, data []byte) error {
	copy(d.vars[d.variables[variable]].Data[offset:], data)
	return nil
}

func (d *interpreter) Read(variable, offset int, into []byte) error {
	copy(into, d.vars[d.variables[variable]].Data[offset:])
	return nil
}

func (d *interpreter) Submit(routine int, count graph.Count, inputs [][]byte) error {
	if len(d.waiting) == device.MaxWaiting {
		return device.ErrBusy
	}
	g := d.graphs[routine]
	var roots []*graph.Node
	for _, r := range g.Results {
		roots = append(roots, r.Node)
	}
	values := evaluate(append(roots, g.Assigns...), d.peers, func(n *graph.Node) []byte {
		switch op := n.Op.(type) {
		case graph.Read:
			return d.vars[op.Var].To(n.DType).Data
		case graph.Input:
			return inputs[op.Field]
		}
		// Any other leaf reads the counters.
		words := make([]byte, n.Bytes())
		count.Put(words)
		return words
	})
	results := make([][]byte, len(roots))
	for i := range results {
		results[i] = bytes.Clone(values[i].Data)
	}
	for i, n := range g.Assigns {
		v := graph.VarOf(n)
		d.vars[v] = values[len(roots)+i].To(v.DType)
	}
	d.waiting = append(d.waiting, results)
	return nil
}

func (d *interpreter) Collect() ([][]byte, error) {
	if len(d.waiting) == 0 {
		return nil, errors.New("no run is waiting to be collected")
	}
	results := d.waiting[0]
	d.waiting = d.waiting[1:]
	return results, nil
}

func (d *interpreter) Close() error { return nil }

// Values computes nodes of one graph, with zeros for its inputs, variables and counters.
func Values(nodes ...*graph.Node) []tensor.Tensor {
	return evaluate(nodes, nil, func(n *graph.Node) []byte { return make([]byte, n.Bytes()) })
}

// evaluate computes the roots, and drops each value after its last use. leaf gives the bytes of a node
// that is not computed: a variable, an input or the counters.
func evaluate(roots []*graph.Node, peers device.Peers, leaf func(*graph.Node) []byte) []tensor.Tensor {
	nodes := graph.Ancestors(roots...)
	uses := map[*graph.Node]int{}
	for _, n := range nodes {
		for _, in := range n.In {
			uses[in]++
		}
	}
	for _, n := range roots {
		uses[n]++
	}
	values := map[*graph.Node][]tensor.Tensor{}
	for _, n := range nodes {
		switch op := n.Op.(type) {
		case graph.Pick:
			values[n] = []tensor.Tensor{values[n.In[0]][op.Output]}
		case graph.Loop:
			in := make([]tensor.Tensor, len(n.In))
			for i, operand := range n.In {
				in[i] = values[operand][0]
			}
			values[n] = runLoop(op, in, n.Outputs())
		case graph.Collective:
			in, out := values[n.In[0]][0].Data, tensor.New(n.Type)
			if op == graph.AllReduce {
				in = append(out.Data[:0], in...)
			}
			peers.Start(op, in, out.Data)
			peers.Wait()
			values[n] = []tensor.Tensor{out}
		case graph.Computer:
			in := make([]tensor.Tensor, len(n.In))
			for i, operand := range n.In {
				in[i] = values[operand][0]
			}
			for _, t := range n.Outputs() {
				values[n] = append(values[n], tensor.New(t))
			}
			op.Compute(in, values[n])
		default:
			values[n] = []tensor.Tensor{{Type: n.Type, Data: leaf(n)}}
		}
		for _, in := range n.In {
			uses[in]--
			if uses[in] == 0 {
				delete(values, in)
			}
		}
	}
	results := make([]tensor.Tensor, len(roots))
	for i, n := range roots {
		results[i] = values[n][0]
	}
	return results
}
