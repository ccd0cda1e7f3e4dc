package driver

import (
	"fmt"
	"os"
	"path/filepath"

	"tc/internal/program"
)

// CheckOutput refuses a path to write to that is a source of the program, or a file that it reads.
func CheckOutput(p *program.Program, path string) error {
	target, err := os.Stat(path)
	if err != nil {
		return nil // nothing is there to lose
	}
	is := func(input string) bool {
		info, err := os.Stat(input)
		return err == nil && os.SameFile(info, target)
	}
	for _, file := range p.Files {
		if is(file.Name) {
			return fmt.Errorf("%s is a source of the program, and was left alone", path)
		}
	}
	for _, input := range p.Inputs() {
		// A folder stands for its usual files.
		if is(input) || is(filepath.Join(input, "model.safetensors")) || is(filepath.Join(input, "tokenizer.json")) {
			return fmt.Errorf("%s is a file that the program reads, and was left alone", path)
		}
	}
	return nil
}
