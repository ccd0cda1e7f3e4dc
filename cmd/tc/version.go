package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// release is set by the linker in a release build: -X main.release=v1.2.3.
var release string

type versionCommand struct{}

func (versionCommand) Help() string { return "Example:\n\n\ttc version" }

func (versionCommand) Run() error {
	_, err := fmt.Printf("tc %s (%s, %s/%s)\n", version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}

func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
