package main

import (
	"context"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"
)

// cancelOnSignal, if set, is called at the next Ctrl-C, SIGTERM or hang-up, which otherwise ends the process.
var cancelOnSignal atomic.Pointer[context.CancelCauseFunc]

// watchSignals handles those signals for the rest of the process.
func watchSignals() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		var cancelledAt time.Time
		for received := range signals {
			code := exitSignal + int(received.(syscall.Signal))
			if cancel := cancelOnSignal.Swap(nil); cancel != nil {
				(*cancel)(exitError(code))
				cancelledAt = time.Now()
			} else if time.Since(cancelledAt) > time.Second { // launchers such as timeout send one signal twice
				os.Exit(code)
			}
		}
	}()
}

// interruptible runs work with a context that the first signal cancels. A second signal ends the process.
func interruptible(work func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	cancelOnSignal.Store(&cancel)
	defer cancelOnSignal.Store(nil)
	// Ctrl-C ends a `tee` too, and the next line of progress must not end tc before it has saved.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return work(ctx)
}
