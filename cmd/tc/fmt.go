package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"tc/internal/base/host"
	"tc/lang"
)

type fmtCommand struct {
	Paths []string `arg:"" optional:"" help:"${paths_help}"`
	Check bool     `help:"Change nothing, and fail if a file would change."`
}

func (*fmtCommand) Help() string {
	return "Changes only white space, and lists the files that it changes. " +
		"A file with a syntax error is left alone.\n\n" +
		"Examples:\n\n\ttc fmt model.tl\n\ttc fmt --check ."
}

func (c *fmtCommand) Run() (outcome error) {
	if len(c.Paths) == 0 {
		c.Paths = []string{"."}
	}
	// An error is printed at once, and the remaining files are still formatted.
	record := func(err error) {
		if err != nil {
			outcome = exitError(printError(err))
		}
	}
	for _, root := range c.Paths {
		if info, err := os.Stat(root); root == "-" {
			record(c.formatStdin())
		} else if err != nil || !info.IsDir() {
			record(c.formatFile(root))
		} else {
			// The slash makes a link to a folder count as one.
			record(filepath.WalkDir(root+"/", func(path string, entry fs.DirEntry, err error) error {
				switch hidden := path != root+"/" && strings.HasPrefix(entry.Name(), "."); {
				case err != nil:
					record(readError(path, err))
				case hidden && entry.IsDir():
					return fs.SkipDir
				case !hidden && !entry.IsDir() && filepath.Ext(path) == ".tl":
					record(c.formatFile(path))
				}
				return nil
			}))
		}
	}
	return outcome
}

func (c *fmtCommand) formatStdin() error {
	old, err := lang.Read(os.Stdin)
	if err != nil {
		return err
	}
	text, err := lang.Format(lang.NewSource("<stdin>", old))
	if err == nil && !c.Check {
		_, err = fmt.Print(text)
	} else if err == nil && text != string(old) {
		err = exitError(exitFailure)
	}
	return err
}

// formatFile formats a file in place, and keeps its permissions. For a symbolic link it replaces the target.
func (c *fmtCommand) formatFile(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return readError(path, err)
	} else if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file; `tc fmt -` formats standard input", path)
	}
	old, err := lang.ReadFile(path)
	if err != nil {
		return readError(path, err)
	}
	text, err := lang.Format(lang.NewSource(path, old))
	switch {
	case err != nil || text == string(old):
		return err
	case c.Check:
		fmt.Println(path)
		return exitError(exitFailure)
	case info.Mode().Perm()&0o222 == 0:
		return fmt.Errorf("cannot write %s: it is read-only", path)
	}
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return readError(path, err)
	}
	err = host.Replace(target, func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	})
	if err != nil {
		return err
	}
	fmt.Println(path)
	return host.WriteError(path, os.Chmod(target, info.Mode()))
}

// readError describes a failure to read a file, without the name of the system call.
func readError(path string, err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	return fmt.Errorf("cannot read %s: %w", path, err)
}
