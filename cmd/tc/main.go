// Command tc compiles and trains neural networks that are written in .tl files.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/alecthomas/kong"
	"golang.org/x/term"

	"tc/internal/base/diag"
	"tc/internal/driver"
	"tc/internal/driver/build"
	"tc/internal/tools/report"
)

// Each command has a file of its own, with its flags, its example and its Run method.
type commands struct {
	Check      checkCommand      `cmd:"" help:"Find a program's errors, and count its parameters."`
	Plan       planCommand       `cmd:"" help:"${plan_help}"`
	Compile    compileCommand    `cmd:"" help:"Plan and build a program into a .tcx file."`
	Run        runCommand        `cmd:"" help:"Train a program."`
	Export     exportCommand     `cmd:"" help:"Write a run's model for peft or transformers."`
	Init       initCommand       `cmd:"" help:"Start a project from an example."`
	Fmt        fmtCommand        `cmd:"" help:"Format programs."`
	Lsp        lspCommand        `cmd:"" help:"${lsp_help}"`
	Completion completionCommand `cmd:"" help:"Print the script that completes tc's commands in a shell."`
	Doctor     doctorCommand     `cmd:"" help:"${doctor_help}"`
	Version    versionCommand    `cmd:"" help:"Print the version."`
	Serve      serveCommand      `cmd:"" hidden:"" help:"Take steps for the Python package."`
}

// Exit codes.
const (
	exitFailure = 1 // in the program, the data or the budget
	exitUsage   = 2
	exitSignal  = 128 // plus the signal's number, as in a shell
)

// A usageError is a mistake in the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// An exitError is a failure that has been reported already, so that only its exit code is left.
type exitError int

func (e exitError) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

func main() {
	watchSignals()
	watchParent()
	os.Exit(printError(execute(os.Args[1:])))
}

func execute(args []string) (err error) {
	defer recoverFault(&err)
	parser := kong.Must(&commands{}, kong.Name("tc"), longHelp,
		kong.Description("A compiler for training neural networks, which plans every byte before it runs."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, WrapUpperBound: helpColumns}))
	if completeLine(parser) {
		return nil
	}
	if len(args) == 0 {
		args = []string{"--help"}
	} else if args[0] == "help" {
		args = append(args[1:], "--help")
	}
	parsed, err := parser.Parse(args)
	if err != nil {
		command := "tc"
		failed, ok := errors.AsType[*kong.ParseError](err)
		if ok && failed.Context != nil && failed.Context.Selected() != nil {
			command = failed.Context.Selected().FullPath()
		}
		return usagef("%v\n  `%s --help` lists what it takes", err, command)
	}
	return parsed.Run()
}

// printError prints an error, and returns the exit code for it.
func printError(err error) int {
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitError](err); ok {
		return int(code)
	}
	if d, ok := errors.AsType[*diag.Diagnostic](err); ok {
		printDiagnostic(d)
	} else if over, ok := errors.AsType[*build.BudgetError](err); ok {
		say("error: %s", report.Refusal(over))
	} else {
		say("error: %v", err)
	}
	if errors.As(err, new(usageError)) || errors.As(err, new(driver.OptionError)) {
		return exitUsage
	}
	return exitFailure
}

// say writes a line of progress, a warning or an error to standard error. Results go to standard output instead.
func say(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func printDiagnostic(d *diag.Diagnostic) { diag.Print(os.Stderr, d, useColour(os.Stderr)) }

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" }

func useColour(f *os.File) bool { return isTerminal(f) && os.Getenv("NO_COLOR") == "" }
