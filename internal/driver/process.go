package driver

import (
	"slices"

	"tc/internal/driver/build"
	"tc/internal/format/picture"
	"tc/internal/format/tokenizer"
	"tc/internal/program"
)

// What a process takes on the host beside the arena. The rates are a little above those measured for unrolled
// recurrences of 10,000 to 50,000 launches: see docs/memory.md.
const (
	baseBytes = 48 << 20 // the binary, Go's runtime and the kernels

	runningNodeBytes   = 256 // the graphs stay, as the program's description
	runningLaunchBytes = 512
	batchCopies        = 2 // one in use, and one being read

	// Compiling peaks while a graph is lowered. Tiles add calls that the program has no nodes for.
	compilingNodeBytes = 1280
	compilingCallBytes = 4608
)

// ProcessBytes estimates the host memory of a run beside its arena. The compiler is done before the arena exists, so
// compiling is only what it needs beyond the other two together, and is usually 0.
func ProcessBytes(plan *build.Plan) (running, compiling int) {
	batch := 0
	running = baseBytes
	for _, r := range plan.Routines {
		nodes, slots := len(r.Nodes()), plan.Launch.Routines[r.Number]
		running += runningNodeBytes*nodes + runningLaunchBytes*len(slots.Launches)
		compiling = max(compiling, compilingNodeBytes*nodes, compilingCallBytes*len(r.Sequence.Calls))
		if len(slots.Inputs) > 0 {
			batch = max(batch, slots.In.Bytes)
		}
	}
	running += batchCopies * batch
	return running, max(0, baseBytes+compiling-running-plan.Arena)
}

// ReadingBytes estimates what reading data adds to that. Planning opens none, so it takes images for photographs.
func ReadingBytes(plan *build.Plan) (images, tokenizers int) {
	for _, block := range plan.Program.Blocks() {
		paths := slices.Clone(block.Main().Tokenizers)
		if block.Source != nil {
			paths = append(paths, block.Source.Tokenizer)
			if block.Source.Format == program.Images {
				images = picture.PhotoBytes
			}
		}
		for _, path := range paths {
			tokenizers = max(tokenizers, tokenizer.MemoryFor(path))
		}
	}
	return images, tokenizers
}
