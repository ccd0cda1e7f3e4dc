package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"tc/codegen"
	"tc/internal/base/host"
	"tc/internal/format/tcx"
	"tc/internal/ir/launch"
)

type compileCommand struct {
	sourceFlags
	planFlags
	Output string `short:"o" placeholder:"FILE.tcx" help:"Where to write the compiled program: model.tcx by default."`
	Emit   string `placeholder:"DIR" help:"Also write the generated source and a readable launch list."`
}

func (*compileCommand) Help() string {
	return "Fills the kernel cache too. A .tcx holds the sources, these flags and machine code, but no data and no weights." +
		"\n\nExample:\n\n\ttc compile model.tl --budget 2GiB -o model.tcx --emit generated"
}

func (c *compileCommand) Run() error {
	output := cmp.Or(c.Output, "model.tcx")
	if !strings.HasSuffix(output, ".tcx") {
		return usagef("-o must end in .tcx, which is how `tc run` knows the file")
	}
	p, err := c.prepare(c.sourceFlags, (*backend).usable)
	if err != nil {
		return err
	}
	program, err := p.evaluate()
	if err != nil {
		return err
	}
	plan, err := p.launches(program, p.options.Budget)
	if err != nil {
		return err
	}
	say("%s", p.describe(program, plan))
	if c.Emit != "" {
		if err := c.emit(p.backend, plan.Launch); err != nil {
			return err
		}
		fmt.Println("wrote the kernels and the launch list in", c.Emit)
		// The sources need no compiler, and may be all that was wanted.
		if err := p.backend.builder(); err != nil && c.Output == "" {
			say("warning: %s was not written: %v", output, err)
			return nil
		}
	}
	archive := tcx.New(program, p.Set, output)
	archive.Compiler, archive.Options = "tc "+version(), p.stored()
	if archive.Objects, err = p.backend.build(plan.Launch); err != nil {
		return err
	}
	if err := archive.Write(output); err != nil {
		return err
	}
	_, err = fmt.Println("wrote", output)
	return err
}

func (c *compileCommand) emit(b *backend, launches *launch.Program) error {
	files, err := b.sources(launches)
	if err != nil {
		return err
	}
	files["launches.txt"] = codegen.Listing(launches)
	if err := os.MkdirAll(c.Emit, 0o777); err != nil {
		return host.WriteError("in "+c.Emit, err)
	}
	for name, text := range files {
		path := filepath.Join(c.Emit, name)
		if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
			return host.WriteError(path, err)
		}
	}
	return nil
}
