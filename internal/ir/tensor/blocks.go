package tensor

// This file has the types that store floats in blocks. A block is Block consecutive elements of the row-major tensor:
// its largest magnitude as an f32, called the scale, and then a code for each element. An element is the scale times
// its code's level, which is from -1 to 1. The last block is filled up with zeros.
//
// An Int8 code is a byte, and its levels are evenly spaced. An NF4 code is half a byte: byte i has element i in its low
// bits and element i+32 in its high ones, so that a vector unpacks with one shift.

import "math"

// The sizes in a block.
const (
	Block      = 64 // elements
	ScaleBytes = 4
)

// Int8Zero is the code of 0, and Int8Steps the distance from there to the code of 1.
const Int8Zero, Int8Steps = 128, 127

// LeastScale divides the elements of a block of zeros.
const LeastScale = 0x1p-126

// nf4Levels are quantiles of the normal distribution, from QLoRA (Dettmers et al., 2023), as bitsandbytes has them.
var nf4Levels = [16]float32{
	-1, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453,
	-0.28444138169288635, -0.18477343022823334, -0.09105003625154495, 0,
	0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224,
	0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1,
}

// nf4Cells divides the levels from -1 to 1 into cells so narrow that each has at most two codes. It has the
// lower code of each, and the level above which the next one takes over.
var nf4Cells = func() (cells [2*cellsPerUnit + 1]nf4Cell) {
	for i := range cells {
		for code, level := range nf4Levels {
			above := float32(math.Inf(1))
			if code+1 < len(nf4Levels) {
				above = (level + nf4Levels[code+1]) / 2
			}
			cells[i] = nf4Cell{byte(code), above}
			if above >= float32(i-1)/cellsPerUnit-1 { // one cell lower, for the rounding in NF4Code
				break
			}
		}
	}
	return cells
}()

const cellsPerUnit = 256

type nf4Cell struct {
	code  byte
	above float32
}

// NF4Code is the code of the level that is nearest to one from -1 to 1.
func NF4Code(level float32) byte {
	cell := nf4Cells[min(uint(int((level+1)*cellsPerUnit)), 2*cellsPerUnit)]
	if level > cell.above {
		return cell.code + 1
	}
	return cell.code
}

func getInt8(data []byte, i int) float64 {
	block := data[i/Block*(ScaleBytes+Block):]
	level := float32(int(block[ScaleBytes+i%Block])-Int8Zero) * (1.0 / Int8Steps)
	return float64(level * As[float32](block)[0])
}

func getNF4(data []byte, i int) float64 {
	block := data[i/Block*(ScaleBytes+Block/2):]
	code := block[ScaleBytes+i%(Block/2)] >> (i % Block / (Block / 2) * 4) & 15
	return float64(nf4Levels[code] * As[float32](block)[0])
}

// Encode stores values as blocks of type d.
func (d DType) Encode(to []byte, values []float32) {
	for ; len(values) > 0; to = to[d.Bytes(Block):] {
		var levels [Block]float32
		values = values[copy(levels[:], values):]
		var largest uint32 // magnitudes are in the order of their bits, and a NaN is above all
		for _, v := range levels {
			largest = max(largest, math.Float32bits(v)&math.MaxInt32)
		}
		scale, codes := math.Float32frombits(largest), to[ScaleBytes:d.Bytes(Block)]
		As[float32](to)[0] = scale
		divisor := max(scale, LeastScale)
		for i := range codes {
			if d == NF4 {
				codes[i] = NF4Code(levels[i]/divisor) | NF4Code(levels[i+Block/2]/divisor)<<4
			} else {
				codes[i] = byte(float32(levels[i]/divisor*Int8Steps) + (Int8Zero + 0.5))
			}
		}
	}
}
