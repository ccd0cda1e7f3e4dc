package main

import (
	"context"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"
)

// listener, if set, takes the next Ctrl-C, SIGTERM or hang-up, which otherwise ends the process.
var listener atomic.Pointer[context.CancelCauseFunc]

func watchSignals() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		var heard time.Time
		for received := range signals {
			code := 128 + int(received.(syscall.Signal))
			if cancel := listener.Swap(nil); cancel != nil {
				(*cancel)(exitError(code))
				heard = time.Now()
			} else if time.Since(heard) > time.Second { // launchers such as timeout send one signal twice
				os.Exit(code)
			}
		}
	}()
}

// interruptible runs work that stops in good order at the first signal. A second one ends the process.
func interruptible(work func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	listener.Store(&cancel)
	defer listener.Store(nil)
	// Ctrl-C ends a `tee` too, and the next line of progress must not end tc before it has saved.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return work(ctx)
}
