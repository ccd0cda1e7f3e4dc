package driver_test

import (
	"fmt"

	"tc/internal/driver"
	"tc/internal/ir/tensor"
)

const line = `
import optim
param slope = 0.0
opt = optim.SGD(slope, lr = 0.1)

train fit(accumulate = 2) {
    input x: f32[2]
    input y: f32[2]
    minimize(mse_loss(slope * x, y), opt)
}

eval predict {
    input x: f32[2]
    output(y = slope * x)
}
`

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func floats(values ...float32) tensor.Tensor {
	t := tensor.New(tensor.Type{DType: tensor.F32, Shape: tensor.Shape{len(values)}})
	copy(tensor.As[float32](t.Data), values)
	return t
}

// A caller that has its own data fits y = 3x.
func Example() {
	source := must(driver.OpenSource("line.tl", nil))
	source.ReadFile = func(string) ([]byte, error) { return []byte(line), nil }
	compiler := must(driver.New(source, driver.Options{Target: "interp"}))
	p := must(compiler.Evaluate())
	session := must(compiler.Open(must(compiler.LaunchesHere(p))))
	defer session.Close()
	must(0, session.Initialise(nil))

	low, high := driver.Inputs{floats(-1, 0), floats(-3, 0)}, driver.Inputs{floats(1, 2), floats(3, 6)}
	for step := range 40 {
		values := must(session.Step(step, low, high))
		if step == 0 {
			fmt.Println("first losses:", values[0]["loss"].At(0), values[1]["loss"].At(0))
		}
	}
	slope := tensor.New(p.Vars[0].Type)
	must(0, session.Read(p.Vars[0], 0, slope.Data))
	fmt.Printf("slope: %.3f\n", slope.At(0))

	slope.Set(0, 5)
	must(0, session.Write(p.Vars[0], 0, slope.Data))
	y := must(session.Evaluate("predict", 40, 0, driver.Inputs{floats(1, 10)}))["y"]
	fmt.Println("with a slope of 5:", y.At(0), y.At(1))

	_, err := session.Evaluate("predict", 40, 0, driver.Inputs{floats(1)})
	fmt.Println(err)
	// Output:
	// first losses: 4.5 22.5
	// slope: 3.000
	// with a slope of 5: 5 50
	// predict does not take the inputs [f32[1]]
}
