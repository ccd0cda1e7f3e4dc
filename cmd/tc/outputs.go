package main

import (
	"maps"
	"os"
	"path/filepath"
	"slices"

	"tc/internal/base/host"
	"tc/internal/driver"
	"tc/internal/program"
)

// A fileKind is something that a flag writes. It may replace only another of its kind.
type fileKind struct {
	name  string
	start string // a regular expression for its first bytes
}

// These must go on matching what every earlier version wrote.
var (
	planPage = fileKind{"a page that tc wrote", `<!doctype html>\s<html lang="en">\s<head>\s(<meta [^>]*>\s){2}` +
		`<meta http-equiv="Content-Security-Policy"\s+content="default-src 'none'; style-src 'unsafe-inline'; ` +
		`script-src 'unsafe-inline'; img-src data:">\s<link rel="icon" href="data:,">\s<title>`}
	// A zip file whose first entry is the manifest, with no date or sizes in its header.
	compiledProgram = fileKind{"a compiled program", `PK\x03\x04(?s:.{6})\x00{16}\x0d\x00{3}manifest\.json`}
	launchList      = fileKind{"a launch list", "arena: "}
)

// checkOutput makes sure that nothing is lost if a flag writes this kind of file to the path.
func (k fileKind) checkOutput(p *program.Program, flag, path string) error {
	if err := driver.CheckOutput(p, path); err != nil {
		return usagef("%s: %v; name another file", flag, err)
	}
	if !host.MayReplace(path, k.start) {
		return usagef("%s: %s is not %s, and was left alone; name another file", flag, path, k.name)
	}
	return nil
}

// checkEmit lets --emit replace files only in a folder that it has written before, since a user may
// well have a runtime.c or a vector.h.
func checkEmit(p *program.Program, folder string, files map[string]string) error {
	listing := filepath.Join(folder, driver.ListingFile)
	if _, err := os.Stat(listing); err == nil {
		return launchList.checkOutput(p, "--emit", listing)
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		path := filepath.Join(folder, name)
		if _, err := os.Lstat(path); err == nil {
			return usagef("--emit: tc did not write %s, so it was left alone; name another folder", path)
		}
	}
	return nil
}

// writeDump replaces only files that start as a graph, its kernels or its plan does.
func writeDump(p *program.Program, folder string, files map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		path := filepath.Join(folder, name)
		if !host.MayReplace(path, `input \S+: |v\d+: |call \d+: |\d+ bytes are planned`) {
			return usagef("--dump: tc did not write %s, so it was left alone; name another folder", path)
		}
	}
	return writeFiles(p, "--dump", folder, files)
}

// writeFiles writes each text to its path, which is relative to folder. If one is a file of the program, it
// writes none.
func writeFiles(p *program.Program, flag, folder string, files map[string]string) error {
	for name := range files {
		if err := driver.CheckOutput(p, filepath.Join(folder, name)); err != nil {
			return usagef("%s: %v; name another folder", flag, err)
		}
	}
	for name, text := range files {
		path := filepath.Join(folder, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return host.WriteError("in "+folder, err)
		}
		if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
			return host.WriteError(path, err)
		}
	}
	return nil
}
