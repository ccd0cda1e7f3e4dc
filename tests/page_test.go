package tests

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// pointAtTheMap moves the pointer over the first bytes of the arena.
const pointAtTheMap = `<script>
const box = $("map").getBoundingClientRect();
const at = {clientX: box.left + 200, clientY: box.bottom - margin.bottom - 1};
$("map").dispatchEvent(new PointerEvent("pointermove", at));
</script>`

// browse writes a plan's page, opens it in headless Chromium, and returns the plan and the document.
func browse(t *testing.T, file string, flags ...string) (memoryPlan, string) {
	t.Helper()
	browser, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("needs chromium")
	}
	page := filepath.Join(t.TempDir(), "plan.html")
	plan := planOf(t, file, append(flags, "--html", page)...)
	write(t, page, string(read(t, page))+pointAtTheMap)

	profile, err := os.MkdirTemp("", "tc-browser-") // not t.TempDir: the browser's helpers may still be writing
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(profile)
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--user-data-dir=" + profile, "--enable-logging=stderr", "--window-size=1400,1000",
		"--dump-dom", "file://" + page,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	var log bytes.Buffer
	chromium := exec.Command(browser, args...)
	chromium.Stderr = &log
	document, err := chromium.Output()
	if err != nil || strings.Contains(log.String(), ":CONSOLE") {
		t.Fatalf("chromium: %v\n%s", err, &log)
	}
	return plan, string(document)
}

func TestThePageShowsThePlansPeak(t *testing.T) {
	files := []string{workload("mlp"), example("decoder")}
	if os.Getenv("TC_LONG_TESTS") != "" {
		for _, name := range []string{
			"gpt", "dual_encoder", "resnet18", "recurrence", "attention_decoder", "digits", "shakespeare",
		} {
			files = append(files, workload(name))
		}
	}
	for _, file := range files {
		plan, document := browse(t, file)
		for _, want := range []string{fmt.Sprintf(`id="peak" data-bytes="%d"`, plan.Live), " of parameters\n"} {
			if !strings.Contains(document, want) {
				t.Errorf("the page of %s lacks %q", file, want)
			}
		}
	}
}

func TestThePageKeepsNamesAsText(t *testing.T) {
	const markup = `</script><img src=x onerror=console.error(1)>`
	program := "state s = ones(4) # " + markup + "\ntrain fit {\n set s += 1\n}\n"
	_, document := browse(t, write(t, filepath.Join(t.TempDir(), "<b>.tl"), program))
	hasMarkup := strings.Contains(document, "<img") || strings.Contains(document, "<b>")
	if hasMarkup || !strings.Contains(document, "&lt;img src=x") {
		t.Errorf("the source became markup:\n%s", document)
	}
}
