package build_test

import (
	"fmt"
	"testing"

	"tc/codegen/c"
	"tc/codegen/cu"
	"tc/compiler"
	"tc/internal/driver/build"
	"tc/internal/ir/kernel"
)

func TestAShortBatchFitsWhereTheFullOneDoes(t *testing.T) {
	const text = `import nn
		head = nn.Linear(2, 2048)
		eval test {
			input x: f32[%d, 2]
			report(loss = cross_entropy(head(x), argmax(x, dim = -1)))
		}`
	for batch, rows := range map[int]int{384: 383, 512: 380, 640: 639} {
		program, _, err := compiler.Load("model.tl", compiler.Source{
			ShortBatch: map[string]int{"test": rows},
			ReadFile:   func(string) ([]byte, error) { return fmt.Appendf(nil, text, batch), nil },
		}, nil)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := build.New(program, build.Options{Target: c.Target, Precision: kernel.F32}); err != nil {
			t.Errorf("%d rows of %d: %v", rows, batch, err)
		}
	}
}

func TestAShortBatchFitsBesideAnAlignedOneOnAGPU(t *testing.T) {
	const text = `import nn
		head = nn.Linear(512, %d)
		eval test {
			input x: f32[%d, 512]
			report(loss = cross_entropy(head(x), argmax(x, dim = -1)))
		}`
	for _, classes := range []int{8192, 8191, 10} {
		for batch, rows := range map[int]int{64: 63, 63: 62, 1100: 1023, 4200: 4000, 16: 1} {
			program, _, err := compiler.Load("model.tl", compiler.Source{
				ShortBatch: map[string]int{"test": rows},
				ReadFile:   func(string) ([]byte, error) { return fmt.Appendf(nil, text, classes, batch), nil },
			}, nil)
			if err != nil {
				t.Fatal(err)
			}
			if _, err := build.New(program, build.Options{Target: *cu.Target(80), Precision: kernel.BF16}); err != nil {
				t.Errorf("%d rows of %d, with %d classes: %v", rows, batch, classes, err)
			}
		}
	}
}

func TestAShortBatchOfALoopFitsOnAGPU(t *testing.T) {
	const text = `import nn
		gates = [nn.Linear(1024, 1024) for i in range(3)]
		eval test {
			input h: f32[128, 1024]
			for i in range(4) {
				h = sigmoid(gates[0](h)) * tanh(gates[1](h)) + sigmoid(gates[2](h))
			}
			report(size = mean(h))
		}`
	program, _, err := compiler.Load("model.tl", compiler.Source{
		ShortBatch: map[string]int{"test": 20},
		ReadFile:   func(string) ([]byte, error) { return []byte(text), nil },
	}, nil)
	if err == nil {
		_, err = build.New(program, build.Options{Target: *cu.Target(80), Precision: kernel.F32})
	}
	if err != nil {
		t.Error(err)
	}
}
