package c

// This file has Winograd's method along one axis: the geometry of its tiles, and its transforms.
//
// A filter and a patch of the source are taken as polynomials, and evaluated at a few points. There the convolution
// is one multiplication for each point, and the results follow by interpolation. F(4, 3), say, makes four results
// of three taps from six multiplications in place of twelve.
//
// A stride splits the filter into phases: the taps whose positions are equal modulo the stride. Each phase is a
// convolution of stride 1, between the features and every stride-th pixel of the image.

import (
	"fmt"
	"slices"
	"strings"

	"tc/codegen/internal/clike"
	"tc/internal/ir/graph"
)

// A winogradAxis is F(tile, span) for each phase of a filter, along its rows or its columns.
type winogradAxis struct {
	tile, span int     // the results that are made at once, and the taps of a phase
	taps       [][]int // by phase and by place in the span: the filter's tap, or noTap
	first      int     // where the first tile's patch starts in the source
	tiles      int     // in one image
}

const noTap = -1

func (c conv) winogradAxis(axis, tile int) winogradAxis {
	taps, stride, padding := c.Filter[2+axis], c.Stride[axis], c.Padding[axis]
	a := winogradAxis{tile: tile, span: clike.CeilDiv(taps, stride), first: -padding}
	results := c.Features[1+axis]
	tapAt := func(phase, place int) int { return place*stride + phase }
	if c.Makes == graph.Image {
		a.first, a.span = featuresRead(taps, stride, padding) // all phases share one patch
		results = clike.CeilDiv(c.Image[1+axis], stride)
		tapAt = func(phase, place int) int { return phase + padding - (a.first+place)*stride }
	}
	if a.span == 1 {
		a.tile = 1
	}
	a.tiles, a.taps = clike.CeilDiv(results, a.tile), make([][]int, stride)
	for phase := range stride {
		for place := range a.span {
			tap := tapAt(phase, place)
			if tap < 0 || tap >= taps {
				tap = noTap
			}
			a.taps[phase] = append(a.taps[phase], tap)
		}
	}
	return a
}

func (a winogradAxis) points() int { return a.tile + a.span - 1 }

// multiplications counts those of one tile, in all phases. A phase without its first tap is 0 at the first point,
// and likewise for the last, so those points are skipped.
func (a winogradAxis) multiplications() (count int) {
	for _, taps := range a.taps {
		count += a.points() - oneIf(taps[0] == noTap) - oneIf(taps[a.span-1] == noTap)
	}
	return count
}

// maxAxisPoints is as many as keep the rounding errors near those of a plain sum.
const maxAxisPoints = 8

// finitePoints lists all the points but the last, which is infinity. Opposite points share their even and odd parts.
func (a winogradAxis) finitePoints() []float64 {
	points := []float64{0, 0.625, -0.625, 1.5, -1.5} // these lose less precision than the customary 1 and 2
	if a.points() > len(points)+1 {
		points = []float64{0, 1, -1, 0.5, -0.5, 2, -2}
	}
	return points[:a.points()-1]
}

// transforms gives the matrices that take a patch, a phase's taps and a tile of results to the points. The transposes
// of the last two lead back: results = tileᵀ (filter taps ⊙ patch source).
func (a winogradAxis) transforms() (patch, filter, tile matrix) {
	finite := a.finitePoints()
	for i, x := range finite {
		others := slices.Delete(slices.Clone(finite), i, i+1)
		scale := 1.0
		for _, other := range others {
			scale /= x - other
		}
		patch = append(patch, append(withRoots(others), 0))
		filter, tile = append(filter, powers(scale, x, a.span)), append(tile, powers(1, x, a.tile))
	}
	highest := func(terms int) []float64 { return append(make([]float64, terms-1), 1) }
	return append(patch, withRoots(finite)), append(filter, highest(a.span)), append(tile, highest(a.tile))
}

// withRoots gives the coefficients of the product of each x - root, lowest first.
func withRoots(roots []float64) []float64 {
	product := []float64{1}
	for _, root := range roots {
		product = slices.Insert(product, 0, 0)
		for i := range len(product) - 1 {
			product[i] -= root * product[i+1]
		}
	}
	return product
}

func powers(scale, x float64, count int) (list []float64) {
	for range count {
		list, scale = append(list, scale), scale*x
	}
	return list
}

// print prints the axis's sizes, taps and transforms, with names that end in _h or _w.
func (a winogradAxis) print(t *text, suffix string, makesFilter bool) {
	upper := strings.ToUpper(suffix)
	t.define("TILE"+upper, a.tile, "SPAN"+upper, a.span, "FIRST"+upper, a.first, "TILES"+upper, a.tiles)
	taps := strings.NewReplacer("[", "{", "]", "}", " ", ", ").Replace(fmt.Sprint(a.taps))
	t.Line("static const int k_taps%s[][%d] = %s;", suffix, a.span, taps)
	patch, filter, tile := a.transforms()
	patch.print(t, "k_patch_to_points"+suffix)
	if makesFilter {
		tile.print(t, "k_tile_to_points"+suffix)
		filter.printTransposed(t, "k_points_to_filter"+suffix)
	} else {
		filter.print(t, "k_filter_to_points"+suffix)
		tile.printTransposed(t, "k_points_to_tile"+suffix)
	}
}
