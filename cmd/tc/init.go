package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"tc/examples"
	"tc/internal/base/diag"
	"tc/internal/base/host"
)

type initCommand struct {
	Example string `arg:"" default:"sort" help:"The example to start from: sort by default."`
	Folder  string `arg:"" default:"." help:"Where to write it: the working directory by default."`
	List    bool   `help:"List the examples."`
}

func (*initCommand) Help() string {
	return "Writes model.tl, and never overwrites a file.\n\n" +
		"Examples:\n\n\ttc init\n\ttc init decoder my-decoder\n\ttc init --list"
}

func (c *initCommand) Run() error {
	if c.List {
		_, err := fmt.Print(listExamples())
		return err
	}
	if !slices.Contains(exampleNames(), c.Example) {
		hint := fmt.Sprintf("for a folder of that name, write `tc init sort %s`", c.Example)
		if nearest := diag.Nearest(c.Example, exampleNames()); nearest != "" {
			hint = fmt.Sprintf("did you mean `%s`?", nearest)
		}
		return usagef("there is no example `%s`; %s\n\n%s", c.Example, hint, strings.TrimSuffix(listExamples(), "\n"))
	}
	written, err := c.copyExample()
	if err != nil {
		return err
	}
	next := "  tc plan --memory    # what a step will take, and why\n  tc run              # train"
	if filepath.Clean(c.Folder) != "." {
		next = "  cd " + shellWord(c.Folder) + "\n" + next
	}
	_, err = fmt.Printf("wrote %s\n\n%s\n\nNext:\n%s\n\n`tc init --list` shows the other examples.\n",
		strings.Join(written, ", "), exampleHeader(c.Example), next)
	return err
}

// copyExample writes all of the example's files, or none if one exists.
func (c *initCommand) copyExample() (paths []string, err error) {
	files, err := fs.Sub(examples.FS, c.Example)
	if err != nil {
		return nil, err
	}
	entries, err := fs.ReadDir(files, ".")
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		target := filepath.Join(c.Folder, entry.Name())
		if _, err := os.Lstat(target); err == nil {
			return nil, fmt.Errorf("%s exists, and was left alone; name a new folder, as in `tc init %[2]s my-%[2]s`",
				target, c.Example)
		}
		paths = append(paths, target)
	}
	if err := os.CopyFS(c.Folder, files); err != nil {
		for _, path := range paths {
			if !errors.Is(err, fs.ErrExist) { // after ErrExist, the file may be one that another process has just made
				_ = os.Remove(path)
			}
		}
		return nil, host.WriteError("in "+c.Folder, err)
	}
	return paths, nil
}

func exampleNames() (names []string) {
	models, _ := fs.Glob(examples.FS, "*/model.tl") // the pattern is valid
	for _, model := range models {
		names = append(names, path.Dir(model))
	}
	return names
}

// exampleHeader is the comment that starts an example. It has the command that downloads what the example needs.
func exampleHeader(example string) string {
	text, _ := examples.FS.ReadFile(example + "/model.tl") // cannot fail: the name is from exampleNames
	var comment string
	for line := range strings.Lines(string(text)) {
		rest, ok := strings.CutPrefix(line, "#")
		if !ok {
			break
		}
		comment += strings.TrimPrefix(rest, " ")
	}
	return strings.TrimSpace(comment)
}

// listExamples gives each example a line: its name, and the first sentence of its header.
func listExamples() (list string) {
	names := exampleNames()
	width := len(slices.MaxFunc(names, func(a, b string) int { return len(a) - len(b) }))
	for _, name := range names {
		sentence, _, _ := strings.Cut(strings.Join(strings.Fields(exampleHeader(name)), " "), ". ")
		list += fmt.Sprintf("%-*s  %s\n", width, name, strings.TrimSuffix(sentence, "."))
	}
	return list
}

// shellWord quotes a text for a shell, if it needs it.
func shellWord(text string) string {
	if !strings.ContainsAny(text, " \t\n\"'`$\\&|;<>()[]{}*?!#~") {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
