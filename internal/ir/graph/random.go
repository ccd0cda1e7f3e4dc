package graph

import "tc/internal/ir/tensor"

// Random is uniform in [0, 1): a function of Counters, the call and the element's row-major
// position. Every back end computes the bits that RandomKey and Uniform do.
type Random struct{ Call uint64 }

// Name implements Op.
func (Random) Name() string { return "rand" }

// Random draws an f32 tensor. Calls with different identities draw independently.
func (b *Builder) Random(call uint64, shape tensor.Shape) *Node {
	return b.add(Random{call}, tensor.Type{DType: tensor.F32, Shape: shape}, b.drawCounters())
}

// drawCounters is what a draw depends on: the step's counters, or in a loop the iteration's.
func (b *Builder) drawCounters() *Node {
	if b.draws != nil {
		return b.draws
	}
	return b.counters()
}

// Compute implements Computer.
func (r Random) Compute(in, out []tensor.Tensor) {
	key := RandomKey(tensor.As[uint32](in[0].Data), r.Call)
	values := tensor.As[float32](out[0].Data)
	for i := range values {
		values[i] = Uniform(key, uint64(i))
	}
}

// RandomKey joins the four words of Counters and a call's identity.
func RandomKey(counters []uint32, call uint64) uint64 {
	key := mix64(uint64(counters[0]) | uint64(counters[1])<<32)
	key = mix64(key ^ (uint64(counters[2]) | uint64(counters[3])<<32))
	return mix64(key ^ call)
}

// Uniform is draw number i of a key: the top 24 bits of a hash, which an f32 holds exactly. It needs only
// 32-bit arithmetic, so every target can vectorise it.
func Uniform(key, i uint64) float32 {
	high := uint32(key>>32) ^ uint32(i>>32)*uint32(goldenRatio64>>32)
	return float32(mix32(mix32(uint32(i)+uint32(key))^high)>>8) / (1 << 24)
}

// goldenRatio64 is 2^64 divided by the golden ratio, the usual odd constant for mixing bits.
const goldenRatio64 = 0x9e3779b97f4a7c15

// mix64 is a step of SplitMix64.
func mix64(x uint64) uint64 {
	x += goldenRatio64
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// mix32 has the constants of Wellons's lowbias32.
func mix32(x uint32) uint32 {
	x = (x ^ x>>16) * 0x7feb352d
	x = (x ^ x>>15) * 0x846ca68b
	return x ^ x>>16
}

func (Random) wellTyped(n *Node) bool {
	return len(n.In) == 1 && Is[Counters](n.In[0]) && n.DType == tensor.F32
}

func (Random) passesGradient(int) bool { return false }
