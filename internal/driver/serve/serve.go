// Package serve lets another process take a program's steps. The Python package is its client.
//
// Each request and each reply is one line of JSON, followed by the bytes of its tensors. The values of variables do not
// go that way: they are copied from and to a file that both processes have open.
package serve

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"tc/internal/driver"
	"tc/internal/format/safetensors"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/internal/program"
)

// A request's parts are carried out in the order of its fields.
type request struct {
	Open bool   // take the arena, whose variables start as zeros
	Load []slot // from the file
	Run  *batch
	Save []slot // to the file
}

// A slot is a variable's place in the file.
type slot struct {
	Name   string
	DType  safetensors.DType
	Offset int64
}

type batch struct {
	Block                       string
	Alternative, Step, Position int
	Inputs                      []described
}

type described struct {
	Name      string            `json:"name"`
	DType     safetensors.DType `json:"dtype"`
	Shape     []int             `json:"shape"`
	ChangedBy []string          `json:"changed_by,omitempty"` // of a variable: the blocks that assign it
}

func describe(name string, t tensor.Type) described {
	return described{Name: name, DType: safetensors.Stored(t.DType), Shape: append([]int{}, t.Shape...)}
}

// A reply follows each request. One more comes before the first, once the program is planned.
type reply struct {
	Failed    bool        `json:"failed"` // the reason has gone to Server.Complain
	Arena     int         `json:"arena_bytes"`
	Variables []described `json:"variables,omitempty"` // in the first reply
	Results   []described `json:"results,omitempty"`   // a batch's reports and outputs

	data [][]byte
}

// A Server answers the requests for one program.
type Server struct {
	Compiler *driver.Compiler
	Program  *program.Program
	Values   *os.File
	Seed     uint64
	Complain func(error) // is told why a request has failed

	session   *driver.Session
	arena     int
	variables map[string]*graph.Var
}

// Serve plans the program, and answers requests until they end.
func (s *Server) Serve(from io.Reader, to io.Writer) (err error) {
	first, err := s.plan()
	if err != nil {
		return err
	}
	defer func() {
		if s.session != nil {
			err = errors.Join(err, s.session.Close())
		}
	}()
	in, out := bufio.NewReader(from), bufio.NewWriter(to)
	for next := first; ; {
		next.Arena = s.arena
		if err := next.write(out); err != nil {
			return err
		}
		r, inputs, err := readRequest(in)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("reading a request: %w", err)
		}
		if next, err = s.answer(r, inputs); err != nil {
			s.Complain(err)
			next = reply{Failed: true}
		}
	}
}

func (s *Server) plan() (first reply, err error) {
	plan, err := s.Compiler.Launches(s.Program)
	if err != nil {
		return first, err
	}
	s.arena, s.variables = plan.Arena, map[string]*graph.Var{}
	changedBy := map[*graph.Var][]string{}
	for _, r := range s.Program.Routines() {
		for _, n := range r.Assigns {
			if v := graph.VarOf(n); r.Block != nil && !slices.Contains(changedBy[v], r.Block.Name) {
				changedBy[v] = append(changedBy[v], r.Block.Name)
			}
		}
	}
	for _, v := range s.Program.Vars {
		d := describe(v.Name, v.Type)
		d.ChangedBy = changedBy[v]
		s.variables[v.Name], first.Variables = v, append(first.Variables, d)
	}
	return first, nil
}

func readRequest(in *bufio.Reader) (r request, inputs [][]byte, err error) {
	line, err := in.ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(line, &r)
	}
	if err != nil || r.Run == nil {
		return r, nil, err
	}
	for _, input := range r.Run.Inputs {
		elements, err := safetensors.Elements(input.Shape)
		if err != nil {
			return r, nil, err
		}
		data := make([]byte, elements*input.DType.Size())
		if _, err := io.ReadFull(in, data); err != nil {
			return r, nil, err
		}
		inputs = append(inputs, data)
	}
	return r, inputs, nil
}

func (r reply) write(out *bufio.Writer) error {
	err := json.NewEncoder(out).Encode(r)
	for _, data := range r.data {
		_, _ = out.Write(data) // a failure is Flush's too
	}
	return errors.Join(err, out.Flush())
}

func (s *Server) answer(r request, inputs [][]byte) (answer reply, err error) {
	if r.Open && s.session == nil {
		plan, err := s.Compiler.LaunchesHere(s.Program)
		if err != nil {
			return answer, err
		}
		if s.session, err = s.Compiler.Open(plan); err != nil {
			return answer, err
		}
		s.session.Seed, s.arena = s.Seed, plan.Arena
	}
	if s.session == nil {
		return answer, errors.New("the first request must open the program")
	}
	if err := s.each(r.Load, s.load); err != nil {
		return answer, err
	}
	if r.Run != nil {
		if answer, err = s.run(r.Run, inputs); err != nil {
			return answer, err
		}
	}
	return answer, s.each(r.Save, s.save)
}

func (s *Server) run(b *batch, inputs [][]byte) (answer reply, err error) {
	g := s.graphFor(b)
	if g == nil || !slices.EqualFunc(g.Inputs, b.Inputs, func(f graph.Field, d described) bool {
		return slices.Equal(f.Shape, d.Shape) && d.DType.Size() > 0
	}) {
		return answer, fmt.Errorf("the program has no block %s for these inputs", b.Block)
	}
	for i, field := range g.Inputs {
		if b.Inputs[i].DType == safetensors.Stored(field.DType) {
			continue
		}
		converted := make([]byte, field.Bytes())
		if bad := safetensors.Convert(converted, field.DType, inputs[i], b.Inputs[i].DType); bad != nil {
			return answer, fmt.Errorf("element %d of the input %s: %w", bad.Index, field.Name, bad)
		}
		inputs[i] = converted
	}
	if err := s.session.Push(driver.Batch{Graph: g, Step: b.Step, Position: b.Position}, inputs); err != nil {
		return answer, err
	}
	done, err := s.session.Pull()
	if err != nil {
		return answer, err
	}
	for i, r := range g.Results {
		if r.Kind == graph.Mean || r.Kind == graph.Output {
			answer.Results = append(answer.Results, describe(r.Name, r.Node.Type))
			answer.data = append(answer.data, done.Results[i])
		}
	}
	return answer, nil
}

func (s *Server) graphFor(b *batch) *graph.Graph {
	for _, r := range s.session.Plan.Program.Routines() {
		if r.Block != nil && r.Block.Name == b.Block && r.Alternative == b.Alternative &&
			(r.Role == program.Accumulating) == (b.Position < r.Block.Accumulate-1) {
			return r.Graph
		}
	}
	return nil
}
