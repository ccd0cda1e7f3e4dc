package tensor

import (
	"bytes"
	"math"
	"testing"
)

func ramp(n int) Tensor {
	t := New(Type{F32, Shape{n}})
	for i := range n {
		t.Set(i, math.Sin(float64(i)*0.37)*float64(i)/50)
	}
	return t
}

// The figures are from quantize_4bit and dequantize_4bit of bitsandbytes 0.50.2.
func TestNF4HasTheValuesOfBitsandbytes(t *testing.T) {
	stored := ramp(128).To(NF4)
	for i, want := range map[int]float64{1: 0, 40: 0.68651706, 63: -1.22022092, 90: 1.77682292, 127: 0.395520806} {
		if got := stored.At(i); math.Abs(got-want) > 1e-5 {
			t.Errorf("element %d is %v, want %v", i, got, want)
		}
	}
	sum := 0.0
	for i := range 128 {
		sum += math.Abs(stored.At(i))
	}
	if math.Abs(sum-102.977762) > 1e-3 || len(stored.Data) != 72 {
		t.Errorf("%d bytes, whose magnitudes add up to %v", len(stored.Data), sum)
	}
}

func TestStoringAgainChangesNothing(t *testing.T) {
	for format, most := range map[DType]float64{BF16: 0.01, Int8: 0.011, NF4: 0.42} {
		x := ramp(137)
		clear(x.Data[:4*Block])
		stored := x.To(format)
		for i := range 137 {
			if !(math.Abs(stored.At(i)-x.At(i)) < most) || i < Block && stored.At(i) != 0 {
				t.Errorf("%v stores %v as %v", format, x.At(i), stored.At(i))
			}
		}
		if !bytes.Equal(stored.To(F32).To(format).Data, stored.Data) {
			t.Errorf("%v changes when it is stored again", format)
		}
	}
}

func TestNF4CodeChangesHalfwayBetweenLevels(t *testing.T) {
	for code, level := range nf4Levels[1:] {
		half := (nf4Levels[code] + level) / 2
		got := [3]byte{NF4Code(half), NF4Code(math.Nextafter32(half, 1)), NF4Code(level)}
		if got != [3]byte{byte(code), byte(code + 1), byte(code + 1)} {
			t.Errorf("the codes after %d are %v", code, got)
		}
	}
}
