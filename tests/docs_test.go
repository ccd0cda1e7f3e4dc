package tests

// The README and the manual are tests. Each page runs from top to bottom, in a folder that starts
// with a copy of examples/, bench/workloads/ and two archives of pytorch/:
//
//   - A ```tl block that starts with `# NAME.tl` writes that file, and one that starts with
//     `# NAME.tl, continued` adds to it. Unless a console block is next, it must pass `tc check`.
//   - In a ```console block, `$ ` starts a shell command, which a closing \ continues. The lines under
//     it must appear in its output, in order; `...` marks a gap. The command must succeed, unless
//     one of them starts with "error". Numbers count for `tc plan` and `tc check` alone.
//
// `go test ./tests -run Docs -update` rewrites the numbers. To do so on one page, use -run Docs/README.

import (
	"bytes"
	"flag"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

var update = flag.Bool("update", false, "rewrite the numbers in the output that the docs show")

// A page is what the tests need of a Markdown file.
type page struct {
	path           string
	lines          []string
	blocks         []codeBlock
	links, anchors []string
}

type codeBlock struct {
	language string
	first    int // index in the page's lines
	lines    []string
}

var (
	htmlLink    = regexp.MustCompile(`<(?:img|a|source)\s[^>]*?(?:src|srcset|href)="([^"]+)"`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

func readPage(t *testing.T, path string) *page {
	source := read(t, path)
	p := &page{path: path, lines: strings.Split(string(source), "\n")}
	tree := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	_ = ast.Walk(tree, func(n ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch n := n.(type) {
		case *ast.FencedCodeBlock:
			if n.Lines().Len() > 0 {
				first := bytes.Count(source[:n.Lines().At(0).Start], []byte("\n"))
				lines := strings.Split(strings.TrimSuffix(string(n.Lines().Value(source)), "\n"), "\n")
				p.blocks = append(p.blocks, codeBlock{string(n.Language(source)), first, lines})
			}
		case *ast.Heading:
			title := notInAnchor.ReplaceAllString(strings.ToLower(string(n.Lines().Value(source))), "")
			p.anchors = append(p.anchors, strings.ReplaceAll(title, " ", "-"))
		case *ast.Link:
			p.links = append(p.links, string(n.Destination))
		case *ast.Image:
			p.links = append(p.links, string(n.Destination))
		}
		return ast.WalkContinue, nil
	})
	for _, match := range htmlLink.FindAllSubmatch(source, -1) {
		p.links = append(p.links, string(match[1]))
	}
	return p
}

func eachPage(t *testing.T, test func(*testing.T, *page)) {
	t.Parallel()
	paths := slices.Concat(glob(t, "../*.md"), glob(t, "../docs/*.md"))
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".md"), func(t *testing.T) {
			t.Parallel()
			test(t, readPage(t, path))
		})
	}
}

func glob(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if err != nil {
		t.Fatal(err)
	}
	return paths
}

func TestDocsLinks(t *testing.T) {
	eachPage(t, func(t *testing.T, p *page) {
		for _, link := range p.links {
			u, err := url.Parse(link)
			if err != nil {
				t.Error(err)
				continue
			} else if u.Scheme != "" {
				continue
			}
			target := p.path
			if u.Path != "" {
				target = filepath.Join(filepath.Dir(p.path), u.Path)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s, which does not exist", p.path, link)
			} else if u.Fragment != "" && filepath.Ext(target) == ".md" &&
				!slices.Contains(readPage(t, target).anchors, u.Fragment) {
				t.Errorf("%s links to %s, which is no heading", p.path, link)
			}
		}
	})
}

var namesFile = regexp.MustCompile(`^# ([\w/-]+\.tl)\b(, continued)?`)

func TestDocs(t *testing.T) {
	slow(t)
	dependOnSources()
	eachPage(t, func(t *testing.T, p *page) {
		r := &reader{T: t, page: p, folder: t.TempDir()}
		for _, folder := range []string{"examples", "bench/workloads"} {
			if err := os.CopyFS(filepath.Join(r.folder, folder), os.DirFS(filepath.Join("..", folder))); err != nil {
				t.Fatal(err)
			}
		}
		for _, archive := range []string{"net.pt2", "exotic.pt2"} {
			write(t, filepath.Join(r.folder, archive), string(read(t, "pytorch", archive)))
		}
		if prepare := standIns[filepath.Base(p.path)]; prepare != nil {
			r.runFlags = prepare(t, r.folder)
		}
		for i, b := range p.blocks {
			if b.language == "console" {
				r.session(b)
			} else if name := namesFile.FindStringSubmatch(b.lines[0]); b.language == "tl" && name != nil {
				r.save(name[1], b, name[2] != "")
				if i+1 == len(p.blocks) || p.blocks[i+1].language != "console" {
					r.run("tc check "+name[1], codeBlock{first: b.first})
				}
			}
		}
		if r.updated {
			write(t, p.path, strings.Join(p.lines, "\n"))
		}
	})
}

// A reader follows a page as a user would: it saves the page's programs, and runs its commands.
type reader struct {
	*testing.T
	page     *page
	folder   string
	updated  bool
	runFlags string // for a model that stands in for the page's, whose numbers are then left alone
}

func (r *reader) save(name string, b codeBlock, continued bool) {
	path, content := filepath.Join(r.folder, name), strings.Join(b.lines, "\n")+"\n"
	if continued {
		content = string(read(r.T, path)) + "\n" + content
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		r.Fatal(err)
	}
	write(r.T, path, content)
}

// session runs each command of a console block.
func (r *reader) session(b codeBlock) {
	for i := 0; i < len(b.lines); {
		line, ok := strings.CutPrefix(b.lines[i], "$ ")
		if !ok {
			r.Fatalf("%s:%d: a console block starts with `$ `", r.page.path, b.first+i+1)
		}
		for i++; i < len(b.lines) && strings.HasSuffix(line, `\`); i++ {
			line += "\n" + b.lines[i]
		}
		start := i
		for i < len(b.lines) && !strings.HasPrefix(b.lines[i], "$ ") {
			i++
		}
		r.run(line, codeBlock{first: b.first + start, lines: b.lines[start:i]})
	}
}

// run runs a shell command, and checks its output against the lines that the page shows.
func (r *reader) run(line string, shown codeBlock) {
	if r.runFlags != "" && strings.HasPrefix(line, "tc run") {
		line += " " + r.runFlags
	}
	pwd := filepath.Join(r.TempDir(), "pwd") // so that a `cd` lasts
	shell := exec.Command("sh", "-c", `trap 'pwd >"$1"' EXIT; tc() { "$0" "$@"; }; `+line, binary, pwd)
	shell.Dir = r.folder
	shell.Env = append(shell.Environ(), "CUDA_VISIBLE_DEVICES=")
	printed, err := shell.CombinedOutput()
	shouldFail := slices.ContainsFunc(shown.lines, func(l string) bool { return strings.HasPrefix(l, "error") })
	if shouldFail != (err != nil) {
		r.Fatalf("%s:%d: `%s` ends with the error %v:\n%s", r.page.path, shown.first, line, err, printed)
	}
	r.folder = strings.TrimSpace(string(read(r.T, pwd)))

	output := strings.Split(string(printed), "\n")
	exact := strings.HasPrefix(line, "tc plan") || strings.HasPrefix(line, "tc check")
	for i, want := range shown.lines {
		if isGap(want) {
			continue
		}
		// An equal line is better than an earlier one of the same shape, if it leaves room for the rest.
		at := slices.IndexFunc(output, func(got string) bool { return trim(got) == trim(want) })
		if at < 0 || !holdsShapes(output[at+1:], shown.lines[i+1:]) {
			at = indexOfShape(output, want)
		}
		if at < 0 {
			r.Fatalf("%s:%d: `%s` does not print this here:\n%s\nIt prints:\n%s",
				r.page.path, shown.first+i+1, line, want, printed)
		}
		switch got, place := trim(output[at]), &r.page.lines[shown.first+i]; {
		case got == trim(want) || r.runFlags != "":
		case *update:
			*place, r.updated = strings.TrimSuffix(*place, want)+got, true
		case exact:
			r.Errorf("%s:%d: -update would mend this:\n  shown: %s\nprinted: %s",
				r.page.path, shown.first+i+1, want, got)
		}
		output = output[at+1:]
	}
}

func trim(line string) string { return strings.TrimRight(line, " ") }

func isGap(line string) bool { return trim(line) == "" || strings.TrimSpace(line) == "..." }

const (
	numberPattern = `[-+]?\d[\d,]*(?:\.\d+)?(?:e[-+]?\d+)?`
	unitPattern   = `(?:[KMGT]iB|B|[mµn]?s|min|[mhkM])\b`
)

var (
	quantity = regexp.MustCompile(`(?:` + numberPattern + ` ?(?:` + unitPattern + `)? ?)+`)
	drawing  = regexp.MustCompile(`[\s\x{2580}-\x{259F}]+`) // spaces, and the blocks of bar charts
)

// shape is a line with each quantity replaced by 0, and without the spacing and the bars that depend on them.
func shape(line string) string {
	return drawing.ReplaceAllString(quantity.ReplaceAllString(drawing.ReplaceAllString(line, " "), "0"), "")
}

func indexOfShape(output []string, line string) int {
	want := shape(line)
	return slices.IndexFunc(output, func(got string) bool { return shape(got) == want })
}

// holdsShapes reports whether output has a line of the same shape as each shown one, in order.
func holdsShapes(output, shown []string) bool {
	for _, line := range slices.DeleteFunc(slices.Clone(shown), isGap) {
		at := indexOfShape(output, line)
		if at < 0 {
			return false
		}
		output = output[at+1:]
	}
	return true
}
