package main

import (
	"os"
	"strconv"
	"syscall"
	"time"

	"tc/internal/driver/serve"
)

// serveCommand is the Python package's way to run a program. It is hidden, since its protocol may change.
type serveCommand struct {
	sourceFlags
	planFlags
	Values  int `required:"" placeholder:"FD" help:"The open file that holds the variables' values."`
	Threads int
	Seed    uint64
}

func (c *serveCommand) Run() error {
	options := c.options()
	options.Threads = c.Threads
	compiler, p, err := c.compile(options)
	if err != nil {
		return err
	}
	server := serve.Server{
		Compiler: compiler, Program: p, Values: os.NewFile(uintptr(c.Values), "the file of values"), Seed: c.Seed,
		Complain: func(err error) { printError(err) },
	}
	return server.Serve(os.Stdin, os.Stdout)
}

// watchParent ends this process and its C compilers when the Python process that TC_PARENT names has ended, however
// that happened. Closed pipes would not do: a step may be long, and a DataLoader's workers hold copies of them.
func watchParent() {
	const period = 100 * time.Millisecond
	parent, err := strconv.Atoi(os.Getenv("TC_PARENT"))
	if err != nil {
		return
	}
	go func() {
		for os.Getppid() == parent {
			time.Sleep(period)
		}
		_ = syscall.Kill(-os.Getpid(), syscall.SIGKILL) // the group that it leads, if it leads one
		os.Exit(exitFailure)
	}()
}
