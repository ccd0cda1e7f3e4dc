package build

import (
	"tc/internal/base/diag"
	"tc/internal/ir/graph"
	"tc/internal/ir/launch"
	"tc/internal/program"
)

// placesOf lists the distinct source locations of a program's nodes, and maps each origin to its index
// in that list. Index 0 stands for no location.
func placesOf(p *program.Program) ([]launch.Place, map[*graph.Origin]int) {
	type key struct {
		span diag.Span
		path string
	}
	places, byKey, byOrigin := []launch.Place{{}}, map[key]int{}, map[*graph.Origin]int{}
	for _, g := range p.Graphs() {
		for n := range g.AllNodes {
			if n.Origin == nil || n.Origin.Span.File == nil {
				continue
			}
			span := n.Origin.Span
			k := key{span, n.Origin.Path}
			if byKey[k] == 0 {
				byKey[k] = len(places)
				places = append(places, launch.Place{
					File: span.File.Name, Line: span.Line, Column: span.Column, Text: span.WholeLine(), Path: k.path,
				})
			}
			byOrigin[n.Origin] = byKey[k]
		}
	}
	return places, byOrigin
}
