package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// recoverFault, when deferred, turns a panic into an error that names where it began. With TC_DEBUG
// set, it does not recover, so that the panic prints its stack.
func recoverFault(err *error) {
	if os.Getenv("TC_DEBUG") != "" {
		return
	}
	fault := recover()
	if fault == nil {
		return
	}
	const (
		maxFrames  = 256
		skipFrames = 2 // runtime.Callers and recoverFault
	)
	callers := make([]uintptr, maxFrames)
	frames := runtime.CallersFrames(callers[:runtime.Callers(skipFrames, callers)])
	place, panicking := "tc", false
	// A panic may have been recovered and raised again, so the one that counts is the deepest.
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if frame.Function == "runtime.gopanic" {
			panicking = true
		} else if panicking && !strings.HasPrefix(frame.Function, "runtime.") {
			place, panicking = fmt.Sprintf("%s, line %d", filepath.Base(frame.Function), frame.Line), false
		}
	}
	*err = fmt.Errorf("internal error in %s: %v\n"+
		"  this is a fault of tc %s, not of your program; please report it with the program and the command",
		place, fault, version())
}
