package tests

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/textproto"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

type object = map[string]any

// An editor talks to `tc lsp`. It shares no code with the server.
type editor struct {
	*testing.T
	folder      string
	input       io.Writer
	output      *bufio.Reader
	requests    int
	diagnostics map[string]string // the latest, as JSON, by URI
}

func startEditor(t *testing.T) *editor {
	t.Parallel()
	server := command("lsp")
	input, _ := server.StdinPipe() // these fail only once it has started
	output, _ := server.StdoutPipe()
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	hung := time.AfterFunc(2*time.Minute, func() { _ = server.Process.Kill() })
	e := &editor{
		T: t, folder: t.TempDir(), input: input, output: bufio.NewReader(output), diagnostics: map[string]string{},
	}
	t.Cleanup(func() {
		defer hung.Stop()
		e.request("shutdown", nil)
		e.send(object{"method": "exit"})
		if err := server.Wait(); err != nil {
			t.Errorf("the server ends with %v", err)
		}
	})
	e.expect(e.request("initialize", object{"capabilities": object{}}),
		`"hoverProvider":true`, `"definitionProvider":true`, `"documentFormattingProvider":true`)
	e.send(object{"method": "initialized", "params": object{}})
	return e
}

func (e *editor) send(message object) {
	message["jsonrpc"] = "2.0"
	body, _ := json.Marshal(message)
	if _, err := fmt.Fprintf(e.input, "Content-Length: %d\r\n\r\n%s", len(body), body); err != nil {
		e.Fatal(err)
	}
}

func (e *editor) receive() (id int, body string) {
	header, err := textproto.NewReader(e.output).ReadMIMEHeader()
	if err != nil {
		e.Fatalf("%v; the diagnostics are %v", err, e.diagnostics)
	}
	length, _ := strconv.Atoi(header.Get("Content-Length"))
	data := make([]byte, length)
	var message struct {
		ID     int
		Params struct {
			URI         string
			Diagnostics json.RawMessage
		}
	}
	if _, err := io.ReadFull(e.output, data); err != nil || json.Unmarshal(data, &message) != nil {
		e.Fatalf("%v in %s", err, data)
	}
	e.diagnostics[message.Params.URI] = string(message.Params.Diagnostics)
	return message.ID, string(data)
}

func (e *editor) request(method string, params any) string {
	e.requests++
	e.send(object{"id": e.requests, "method": method, "params": params})
	for {
		if id, body := e.receive(); id == e.requests {
			return body
		}
	}
}

func (e *editor) uri(name string) string {
	return (&url.URL{Scheme: "file", Path: filepath.Join(e.folder, name)}).String()
}

func (e *editor) open(name, text string) {
	document := object{"uri": e.uri(name), "text": text}
	e.send(object{"method": "textDocument/didOpen", "params": object{"textDocument": document}})
}

func (e *editor) change(name string, change object) {
	params := object{"textDocument": object{"uri": e.uri(name)}, "contentChanges": []object{change}}
	e.send(object{"method": "textDocument/didChange", "params": params})
}

func position(line, character int) object { return object{"line": line, "character": character} }

func (e *editor) ask(method, name string, line, character int) string {
	params := object{"textDocument": object{"uri": e.uri(name)}, "position": position(line, character)}
	return e.request("textDocument/"+method, params)
}

// await returns a file's diagnostics, once they contain a text.
func (e *editor) await(name, text string) string {
	for !strings.Contains(e.diagnostics[e.uri(name)], text) {
		e.receive()
	}
	return e.diagnostics[e.uri(name)]
}

func (e *editor) expect(got string, wants ...string) {
	e.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			e.Errorf("%s is not in %s", want, got)
		}
	}
}

func TestLSPFollowsTypingInUTF16(t *testing.T) {
	e := startEditor(t)
	e.open("é 1.tl", "width = 4\r\nx = [\"😀é\", widht]\r\n")
	e.expect(e.await("é 1.tl", "widht"),
		`"start":{"line":1,"character":12},"end":{"line":1,"character":17}`, `"severity":1`, "help:", "`width`")
	e.change("é 1.tl", object{"range": object{"start": position(1, 15), "end": position(1, 17)}, "text": "th"})
	e.await("é 1.tl", "[]")
	e.expect(e.ask("hover", "é 1.tl", 1, 12), `\n4\n`, `"character":17`)
	e.expect(e.ask("hover", "é 1.tl", 99, 99), `"result":null`)

	e.change("é 1.tl", object{"text": "x=ones(3,1)+ones(3)"})
	e.await("é 1.tl", `"severity":2`)
	e.expect(e.ask("formatting", "é 1.tl", 0, 0), `"end":{"line":0,"character":19}`, `"x = ones(3, 1) + ones(3)\n"`)
	e.change("é 1.tl", object{"text": "x=("})
	e.await("é 1.tl", "never closed")
	e.expect(e.ask("formatting", "é 1.tl", 0, 0), `"result":null`)

	e.expect(e.request("textDocument/rename", object{}), `"code":-32601`)
	e.expect(e.request("textDocument/hover", object{"position": "here"}), `"code":-32602`)
}

func TestLSPSeesThroughImports(t *testing.T) {
	e := startEditor(t)
	const part = "# Twice as much.\nfn double(x) {\n    return 2 * x\n}\n"
	write(t, filepath.Join(e.folder, "part.tl"), part)
	e.open("model.tl", `import nn
import "part.tl"
a = part.double(ones(16, 64))
b = part.double(ones(2))
net = nn.Linear(2, 2)
`)
	e.await("model.tl", "[]")
	e.expect(e.ask("hover", "model.tl", 2, 0), "f32[16, 64]", "4.00 KiB")
	e.expect(e.ask("hover", "model.tl", 2, 10), "fn double(x)", "Twice as much.")
	e.expect(e.ask("definition", "model.tl", 2, 10), e.uri("part.tl"), `"start":{"line":1,"character":3}`)

	var linear struct {
		Result struct {
			URI   string
			Range struct{ Start struct{ Line int } }
		}
	}
	if err := json.Unmarshal([]byte(e.ask("definition", "model.tl", 4, 10)), &linear); err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(string(read(t, strings.TrimPrefix(linear.Result.URI, "file://"))), "\n")
	e.expect(lines[linear.Result.Range.Start.Line], "model Linear(")

	e.open("part.tl", part)
	e.await("part.tl", "[]")
	e.expect(e.ask("hover", "part.tl", 2, 15), "f32[16, 64]", "f32[2]")
	e.change("part.tl", object{"text": strings.Replace(part, "2 * x", "x @ x", 1)})
	e.expect(e.await("part.tl", "f32[16, 64]"), `"start":{"line":2,`)
	e.expect(e.await("model.tl", "in part.tl"), `"start":{"line":2,"character":4}`)
	e.send(object{"method": "textDocument/didClose", "params": object{"textDocument": object{"uri": e.uri("part.tl")}}})
	e.await("model.tl", "[]")
	e.await("part.tl", "[]")
}

func TestLSPAnswersDuringASlowProgram(t *testing.T) {
	e := startEditor(t)
	e.open("slow.tl", "n=0\nfor i in range(1000000) {\n    for j in range(1000000) { n += j }\n}\n")
	e.open("quick.tl", "x = y")
	e.await("quick.tl", "`y`")
	e.expect(e.ask("formatting", "slow.tl", 0, 0), "n = 0")
	if got, finished := e.diagnostics[e.uri("slow.tl")]; finished {
		t.Errorf("the slow program was not slow: %s", got)
	}
	e.change("slow.tl", object{"text": "n = m"})
	e.await("slow.tl", "`m`")
}
