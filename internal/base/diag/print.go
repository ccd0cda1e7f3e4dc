package diag

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// ANSI styles.
const (
	bold   = "1"
	red    = "1;31"
	yellow = "1;33"
	blue   = "1;34"
	cyan   = "1;36"
)

// A line longer than this many characters is cut to the part around the caret.
const maxQuoted = 160

// Print writes d for a person to read: the message, the place, the line with carets under the
// span, then the notes and the help. It ends with a blank line.
func Print(w io.Writer, d *Diagnostic, colour bool) {
	lastLine := d.Span.Line
	for _, note := range d.Notes {
		lastLine = max(lastLine, note.Span.Line)
	}
	p := printer{colour: colour, gutter: len(strconv.Itoa(lastLine))}

	label, style := "error", red
	if d.Severity == Warning {
		label, style = "warning", yellow
	}
	p.line(p.paint(style, label), p.paint(bold, ": "+printable(d.Message)))
	p.quote(d.Span, style, "^")
	for _, note := range d.Notes {
		if note.Span.File == nil {
			p.remark("note", note.Message)
		}
	}
	if d.Help != "" {
		p.remark("help", d.Help)
	}
	for _, note := range d.Notes {
		if note.Span.File != nil {
			p.line(p.paint(cyan, "note"), ": ", printable(note.Message))
			p.quote(note.Span, blue, "-")
		}
	}
	p.line()
	_, _ = io.WriteString(w, p.out.String()) // if this write fails, there is nowhere left to report it
}

type printer struct {
	out    strings.Builder
	colour bool
	gutter int // digits of the largest line number
}

func (p *printer) line(parts ...string) { p.out.WriteString(strings.Join(parts, "") + "\n") }

func (p *printer) paint(style, text string) string {
	if !p.colour {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[0m"
}

func (p *printer) margin(number, mark string) string {
	return p.paint(blue, fmt.Sprintf("%*s%s", p.gutter, number, mark))
}

func (p *printer) remark(label, text string) {
	indent := strings.Repeat(" ", p.gutter+len(" = : ")+len(label))
	p.line(p.margin("", " = "), p.paint(bold, label), ": ", strings.ReplaceAll(printable(text), "\n", "\n"+indent))
}

// quote shows a span's place and its first line, with marks under the span.
func (p *printer) quote(s Span, style, mark string) {
	if s.File == nil {
		return
	}
	p.line(p.margin("", "--> "), printable(s.String()))
	text := s.File.Text
	if s.Start < 0 || s.Start > len(text) {
		return
	}
	from := strings.LastIndexAny(text[:s.Start], "\r\n") + 1
	to := len(text)
	if n := strings.IndexAny(text[s.Start:], "\r\n"); n >= 0 {
		to = s.Start + n
	}
	end := min(max(s.End, s.Start), to)
	before := tail(printable(text[from:s.Start]), maxQuoted/2)
	marked := head(printable(text[s.Start:end]), maxQuoted)
	after := head(printable(text[end:to]), maxQuoted/2)

	p.line(p.margin("", " |"))
	p.line(p.margin(strconv.Itoa(s.Line), " | "), before, marked, after)
	marks := strings.Repeat(mark, max(1, columns(marked)))
	p.line(p.margin("", " | "), strings.Repeat(" ", columns(before)), p.paint(style, marks))
}

// printable expands tabs, and keeps a program's text from sending commands to the terminal.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\uFEFF':
			return -1
		case r != '\n' && unicode.IsControl(r):
			return unicode.ReplacementChar
		}
		return r
	}, strings.ReplaceAll(s, "\t", "    "))
}

func head(s string, n int) string {
	if runes := []rune(s); len(runes) > n {
		return string(runes[:n]) + "..."
	}
	return s
}

func tail(s string, n int) string {
	if runes := []rune(s); len(runes) > n {
		return "..." + string(runes[len(runes)-n:])
	}
	return s
}

// columns is the width of s on a terminal.
func columns(s string) int {
	n := 0
	for _, r := range s {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.Is(unicode.Mn, r):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			n += 2
		default:
			n++
		}
	}
	return n
}
