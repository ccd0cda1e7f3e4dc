package data

import (
	"fmt"
	"math/rand/v2"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
)

// A random batch is pieces copied from random places in a pool, so it costs no more than a copy.
const (
	poolElements  = 1 << 17
	pieceElements = 1 << 12
)

type randomSource struct {
	fields []graph.Field
	pools  [][]byte
	seed   uint64
}

// Random is the source of a block without data. Floats are normal, and the integers of field i
// are uniform below limits[i], and not 0 if it is a Divisor. Where that is 0 or missing, i32 stays below 10,
// and u8 and bool
// take every value. One pass is one batch.
func Random(fields []graph.Field, limits []int, seed uint64) Source {
	s := &randomSource{fields: fields, seed: seed}
	for i, f := range fields {
		limit := map[tensor.DType]int{tensor.Bool: 2, tensor.U8: 256, tensor.I32: 10}[f.DType]
		if i < len(limits) && limits[i] > 0 && (f.DType == tensor.I32 || limits[i] < limit) {
			limit = limits[i]
		}
		random := rand.New(rand.NewPCG(seed, hash(seed, i)))
		pool := tensor.New(tensor.Type{DType: f.DType, Shape: tensor.Shape{poolElements}})
		for j := range poolElements {
			if limit > 1 && f.Divisor {
				pool.Set(j, float64(1+random.IntN(limit-1)))
			} else if limit > 0 {
				pool.Set(j, float64(random.IntN(limit)))
			} else {
				pool.Set(j, random.NormFloat64())
			}
		}
		s.pools = append(s.pools, pool.Data)
	}
	return s
}

func (s *randomSource) Rows() int {
	if len(s.fields) == 0 {
		return 1
	}
	return s.fields[0].Shape[0]
}

func (s *randomSource) Fill(k int, buffers [][]byte) (int, error) {
	for i, f := range s.fields {
		size := f.DType.Size()
		for left := buffers[i][:f.Bytes()]; len(left) > 0; {
			from := below(poolElements-pieceElements, hash(s.seed, k, i, len(left)))
			left = left[copy(left, s.pools[i][from*size:(from+pieceElements)*size]):]
		}
	}
	return s.Rows(), nil
}

func (s *randomSource) Where(k, row int) string {
	return fmt.Sprintf("random batch %d, row %d", k, row)
}

func (*randomSource) Batches() int                 { return 1 }
func (*randomSource) Notes() []string              { return nil }
func (*randomSource) Fingerprint() (uint32, error) { return 0, nil }
func (*randomSource) Close() error                 { return nil }
