package main

import (
	"cmp"
	"fmt"
	"strings"

	"tc/internal/driver"
	"tc/internal/driver/build"
)

type compileCommand struct {
	sourceFlags
	planFlags
	Output string `short:"o" placeholder:"FILE.tcx" help:"Where to write the compiled program: model.tcx by default."`
	Emit   string `placeholder:"DIR" help:"Also write the generated source and a readable launch list."`
	Dump   string `placeholder:"DIR" help:"${dump_help}"`
}

func (*compileCommand) Help() string {
	return "Fills the kernel cache too. " +
		"A .tcx holds the sources, these flags and machine code, but no data and no weights.\n\n" +
		"Example:\n\n\ttc compile model.tl --budget 2GiB -o model.tcx --emit generated"
}

func (c *compileCommand) Run() error {
	output := cmp.Or(c.Output, "model.tcx")
	if !strings.HasSuffix(output, ".tcx") {
		return usagef("-o must end in .tcx, which is how `tc run` knows the file")
	}
	compiler, p, err := c.compile(c.options())
	if err != nil {
		return err
	}
	if err := compiledProgram.checkOutput(p, "-o", output); err != nil {
		return err
	}
	if c.Dump != "" {
		// These are of use even if the budget is refused.
		files, failure := compiler.Dump()
		if err := cmp.Or(writeDump(p, c.Dump, files), failure); err != nil {
			return err
		}
		fmt.Println("wrote the graphs, the kernels and the plan in", c.Dump)
	}
	plan, err := compiler.Launches(p)
	if err != nil {
		return err
	}
	say("%s", describe(compiler, plan))
	if c.Emit != "" {
		if err := c.emit(compiler, plan); err != nil {
			return err
		}
	}
	// --emit and --dump need no C or CUDA compiler, and may be all that was wanted.
	if err := compiler.CanBuild(); err != nil && c.Output == "" && (c.Emit != "" || c.Dump != "") {
		say("warning: %s was not written: %v", output, err)
		return nil
	}
	if err := compiler.WriteArchive(plan, output, "tc "+version()); err != nil {
		return err
	}
	_, err = fmt.Println("wrote", output)
	return err
}

func (c *compileCommand) emit(compiler *driver.Compiler, plan *build.Plan) error {
	files, err := compiler.Emit(plan)
	if err != nil {
		return err
	}
	if err := checkEmit(plan.Program, c.Emit, files); err != nil {
		return err
	}
	if err := writeFiles(plan.Program, "--emit", c.Emit, files); err != nil {
		return err
	}
	_, err = fmt.Println("wrote the kernels and the launch list in", c.Emit)
	return err
}
