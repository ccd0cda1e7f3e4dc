package eval

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// withJSON evaluates a program in which c is what read_json makes of a text.
func withJSON(t *testing.T, text, program string) error {
	path := filepath.Join(t.TempDir(), "config.json")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	options := Options{Set: map[string]string{"path": path}}
	_, _, err := evaluate("const path = \"\"\nc = read_json(path)\n"+program, options)
	return err
}

const config = "\ufeff" + `{"text": {"heads": 12, "eps": 1e-5}, "a-b": [1.0, true, null, "é"], "none": {}}`

func TestReadJSON(t *testing.T) {
	err := withJSON(t, config, `
		assert(zeros(c.text.heads).shape == [12] and c.text.eps == 1e-5)
		assert(c["a-b"] == [1, true, none, "é"] and str(c["a-b"][0]) == "1.0")
		assert("text" in c and "heads" not in c and len(c) == 3 and not c["none"])
		assert([key for key in c.text] == ["eps", "heads"])`)
	if err != nil {
		t.Error(printed(err))
	}
}

func TestReadJSONMistakes(t *testing.T) {
	for _, c := range [][3]string{
		{config, "c.text.head", "did you mean `heads`?"},
		{config, "c[0]", "`key` must be a string"},
		{config, "read_json(path + \"x\")", "config.jsonx: no such file"},
		{"{\n\"a\": 1,\n}", "", "config.json, line 3, is not JSON"},
		{"{} {}", "", "line 1, is not JSON"},
		{"", "", "is not JSON"},
		{"PAR1\x15\x00\xff", "", "is a Parquet file, not JSON"},
		{strings.Repeat(" ", maxJSONBytes) + "1", "", "larger than the limit"},
	} {
		if err := withJSON(t, c[0], c[1]); err == nil || !strings.Contains(printed(err), c[2]) {
			t.Errorf("%.30q, %s: got %v, want %s", c[0], c[1], err, c[2])
		}
	}
}

func FuzzReadJSON(f *testing.F) {
	f.Add(config)
	f.Add(strings.Repeat("[", 5000) + strings.Repeat("]", 5000))
	f.Fuzz(func(t *testing.T, text string) {
		if err := withJSON(t, text, "str(c)"); err != nil && !strings.Contains(printed(err), "model.tl:") {
			t.Errorf("the error has no place: %v", err)
		}
	})
}
