package cpu

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"tc/codegen/c"
)

// A NoCompilerError says that no C compiler was found.
type NoCompilerError struct {
	CC string // what $CC names, if it is set
}

func (e *NoCompilerError) Error() string {
	if e.CC != "" {
		return fmt.Sprintf("no C compiler: $CC names %q, which is not a program here; correct it or unset it", e.CC)
	}
	return "no C compiler: none of cc, gcc and clang is on the PATH; install gcc or clang, or set $CC"
}

// Compiler returns the C compiler's path, followed by any arguments that $CC gives it. Without $CC
// it is the first of cc, gcc and clang. Its error is a *NoCompilerError.
func Compiler() ([]string, error) {
	if command := strings.Fields(os.Getenv("CC")); len(command) > 0 {
		path, err := exec.LookPath(command[0])
		if err != nil {
			return nil, &NoCompilerError{command[0]}
		}
		command[0], err = filepath.Abs(path)
		return command, err
	}
	for _, name := range []string{"cc", "gcc", "clang"} {
		if path, err := exec.LookPath(name); err == nil {
			return []string{path}, nil
		}
	}
	return nil, &NoCompilerError{}
}

// compilerIdentity is a string that changes when the compiler does. It uses the file's size and time, because asking
// the compiler for its version would take longer than loading the kernels.
func compilerIdentity(command []string) string {
	if info, err := os.Stat(command[0]); err == nil {
		return fmt.Sprint(command, info.Size(), info.ModTime().UnixNano())
	}
	return fmt.Sprint(command)
}

// flags are the C compiler's. $TC_CFLAGS replaces -march=native.
func flags() []string {
	machine := strings.Fields(os.Getenv("TC_CFLAGS"))
	if len(machine) == 0 && runtime.GOARCH == "amd64" { // on AArch64, every host has NEON
		machine = []string{"-march=native"}
	}
	return slices.Concat([]string{
		"-std=gnu11", "-O2", "-pipe", "-fPIC", "-pthread", "-fvisibility=hidden",
		"-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing", "-fno-tree-vectorize", "-fno-stack-protector",
	}, machine)
}

// compile builds a shared library in a temporary folder. The .c files compile in parallel.
func compile(command []string, files []c.File) ([]byte, error) {
	dir, err := os.MkdirTemp("", "tc-build-")
	if err != nil {
		return nil, fmt.Errorf("building the kernels needs a temporary folder (set $TMPDIR): %w", err)
	}
	defer os.RemoveAll(dir)
	for _, file := range files {
		if err := os.WriteFile(filepath.Join(dir, file.Name), []byte(file.Text), 0o600); err != nil {
			return nil, fmt.Errorf("building the kernels: %w", err)
		}
	}
	run := func(args ...string) error {
		cmd := exec.Command(command[0], slices.Concat(command[1:], flags(), args)...)
		cmd.Dir = dir
		if output, err := cmd.CombinedOutput(); err != nil {
			const maxLines = 20
			lines := strings.SplitAfter(string(output), "\n")
			start := strings.TrimSpace(strings.Join(lines[:min(len(lines), maxLines)], ""))
			return fmt.Errorf("the C compiler failed (%w): %s\n%s", err, cmd, start)
		}
		return nil
	}

	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(DefaultThreads())
	link := []string{"-shared", "-o", "kernels.so"}
	for _, file := range files {
		if name, ok := strings.CutSuffix(file.Name, ".c"); ok && failed.Err() == nil {
			link = append(link, name+".o")
			group.Go(func() error { return run("-c", file.Name) })
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if err := run(append(link, "-lm")...); err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(dir, "kernels.so"))
}
