package stdlib_test

import (
	"fmt"
	"math"
	"testing"

	"tc/internal/ir/tensor"
	"tc/internal/runtime/interp"
)

func trained(t *testing.T, text string, steps int) map[string]tensor.Tensor {
	t.Helper()
	p, _, err := evaluate(text)
	must(t, err)
	return run(t, p, interp.Open(p), steps)
}

// The figures are from PyTorch 2.14.1 in float64, Muon's iterations included.
func TestAdafactorAndMuonArePyTorchs(t *testing.T) {
	for _, tt := range []struct {
		optimizer, shape string
		along, distance  float64
	}{
		{`Adafactor(w)`, "[5, 7]", -0.3527789, 0.1676297},
		{`Adafactor(w)`, "[9]", 0.01565689, 0.08666125},
		{`Adafactor(w, 0.7, -0.5, [1e-2, 2], 1.5, 0.1)`, "[2, 3, 4]", -3.201838, 6.488314},
		{`Muon(w, lr = 0.05)`, "[5, 12]", -1.219063, 0.407935},
		{`Muon(w, lr = 0.05, nesterov = false, weight_decay = 0)`, "[12, 5]", -1.796761, 0.6371044},
		{`Muon(w, lr = 0.05, momentum = 0.5, ns_steps = 3, adjust_lr_fn = "match_rms_adamw")`, "[12, 5]", -0.953576,
			0.3083344},
	} {
		got := trained(t, fmt.Sprintf(`
n = f32(arange(zeros(%s).reshape(-1).shape[0])).reshape(%[1]s)
param w = sin(n * 1.7 + 1)
opt = optim.%s
train fit {
    probe = cos(n * n * 0.9)
    minimize(sum(sin(w * 2) * probe), opt)
    moved = w - sin(n * 1.7 + 1)
    report(along = sum(moved * probe), distance = norm(moved))
}`, tt.shape, tt.optimizer), 4)
		along, distance := got["along"].At(0), got["distance"].At(0)
		if !(math.Abs(along-tt.along)+math.Abs(distance-tt.distance) < 2e-3*tt.distance) {
			t.Errorf("%s on %s: %g and %g, want %g and %g", tt.optimizer, tt.shape, along, distance, tt.along,
				tt.distance)
		}
	}
}

// A step of 1e-4 is a fortieth of the distance from 1 to the next bf16 number below.
func TestSmallUpdatesToBF16AreNotLost(t *testing.T) {
	got := trained(t, `
param w = ones(2000)
state average = ones(2000)
store([w, average], "bf16")
opt = optim.SGD(w, lr = 1e-4)
train fit {
    minimize(sum(w), opt)
    set average -= 1e-4
    report(w = mean(w), average = mean(average), alike = mean(f32(w == average)))
}`, 100)
	for _, name := range []string{"w", "average"} {
		if mean := got[name].At(0); !(math.Abs(mean-0.99) < 5e-4) {
			t.Errorf("the mean of %s is %g, want 0.99", name, mean)
		}
	}
	if alike := got["alike"].At(0); alike > 0.3 {
		t.Errorf("two variables round alike in %g of their elements", alike)
	}
}

// A level is at most 0.045 x^(3/4) from the next, or 0.04 x^(7/8) without a sign. Magnitudes span six powers
// of ten in each block, and the count is no multiple of a block.
func TestPackingIsCloseAndUnbiased(t *testing.T) {
	for _, signed := range []bool{true, false} {
		got := trained(t, fmt.Sprintf(`
const signed = %v
x = (10 ** -linspace(0, 6, 32) * (cos(arange(32) * pi) if signed else 1))[none].expand(1001, 32)
eval look {
    codes, scales = optim.pack(x, signed)
    error = optim.unpack(codes, scales, x, signed) - x
    report(worst = amax(abs(error) / abs(x) ** (0.75 if signed else 0.875)))
    report(bias = amax(abs(mean(error / x, dim = 0))[:16]), zeros = sum(f32(error == -x)))
}`, signed), 1)
		if worst, bias := got["worst"].At(0), got["bias"].At(0); !(worst < 0.05 && bias < 0.03) {
			t.Errorf("signed = %v: the worst scaled error is %g, and the worst bias %g", signed, worst, bias)
		}
		if zeros := got["zeros"].At(0); !signed && zeros > 0 {
			t.Errorf("%g positive numbers have become 0", zeros)
		}
	}
}

// The gradients differ by a factor of 1000 within a block, and one in 7 is always 0.
func TestAdamInEightBitsFollowsAdam(t *testing.T) {
	got := trained(t, `
param a = zeros(4100)
param b = zeros(4100)
opts = [optim.Adam(a, lr = 0.01), optim.AdamW(b, lr = 0.01, weight_decay = 0, bits = 8)]
train fit {
    g = (1 + randn(4100)) * 10 ** (-0.5 * f32(arange(4100) % 7)) * f32(arange(4100) % 7 != 3)
    minimize(sum((a + b) * g), opts)
    report(error = norm(a - b) / norm(a), worst = amax(abs(a - b)) / amax(abs(a)))
}`, 30)
	if e, worst := got["error"].At(0), got["worst"].At(0); !(e > 0 && e < 0.1 && worst < 0.5) {
		t.Errorf("the weights differ by %g of their norm, and at worst by %g", e, worst)
	}
}
