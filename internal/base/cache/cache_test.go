package cache

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// built gets an entry from a newly opened cache, and reports whether that took a build.
func built(t *testing.T, name string) (did bool) {
	t.Helper()
	want := strings.Repeat(name, 10_000)
	got, err := Open().Get(KeyOf(name), func() ([]byte, error) {
		did = true
		return []byte(want), nil
	})
	if err != nil || string(got) != want {
		t.Errorf("entry %s has %d bytes, error %v", name, len(got), err)
	}
	return did
}

func onlyEntry(t *testing.T) string {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(Open().Dir(), "*"))
	if len(paths) != 1 {
		t.Fatalf("the cache holds %v", paths)
	}
	return paths[0]
}

func TestBuildsOnce(t *testing.T) {
	t.Setenv("TC_CACHE", filepath.Join(t.TempDir(), "new"))
	if !built(t, "a") || built(t, "a") || !built(t, "b") {
		t.Error("want one build of each entry")
	}
	if KeyOf("ab", "c") == KeyOf("a", "bc") {
		t.Error("a key ignores where its parts end")
	}
}

func TestKeepsNoFailure(t *testing.T) {
	t.Setenv("TC_CACHE", t.TempDir())
	failure := errors.New("no compiler")
	_, err := Open().Get(KeyOf("a"), func() ([]byte, error) { return nil, failure })
	if !errors.Is(err, failure) || !built(t, "a") {
		t.Errorf("error %v, or the failure was kept", err)
	}
}

func TestRebuildsDamage(t *testing.T) {
	t.Setenv("TC_CACHE", t.TempDir())
	built(t, "a")
	entry, err := os.ReadFile(onlyEntry(t))
	must(t, err)
	for _, damaged := range []string{"", string(entry[:10]), string(entry[:100]), string(entry[:len(entry)-1]) + "b"} {
		must(t, os.WriteFile(onlyEntry(t), []byte(damaged), 0o600))
		if !built(t, "a") || built(t, "a") {
			t.Errorf("an entry of %d bytes was not replaced", len(damaged))
		}
	}
}

func TestConcurrentUse(t *testing.T) {
	t.Setenv("TC_CACHE", t.TempDir())
	var users sync.WaitGroup
	for range 16 {
		users.Go(func() { built(t, "a") })
	}
	users.Wait()
	onlyEntry(t)
}

func TestRefusesOpenFolder(t *testing.T) {
	t.Setenv("TC_CACHE", t.TempDir())
	built(t, "a")
	must(t, os.Chmod(Open().Dir(), 0o777))
	if Open().Dir() != "" || !built(t, "a") {
		t.Error("used a folder that others can write")
	}
}

func TestUnwritableHome(t *testing.T) {
	temp := t.TempDir()
	home := filepath.Join(temp, "file")
	must(t, os.WriteFile(home, nil, 0o600))
	for name, value := range map[string]string{"TC_CACHE": "", "XDG_CACHE_HOME": "", "HOME": home, "TMPDIR": temp} {
		t.Setenv(name, value)
	}
	if !built(t, "a") || built(t, "a") {
		t.Errorf("nothing was kept in %q", Open().Dir())
	}
}

func TestDropsOnlyItsOwnUnusedEntries(t *testing.T) {
	t.Setenv("TC_CACHE", t.TempDir())
	built(t, "a")
	entry, other := onlyEntry(t), filepath.Join(Open().Dir(), "notes.txt")
	must(t, os.WriteFile(other, nil, 0o600))
	for _, path := range []string{entry, other} {
		must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-2*unusedFor)))
	}
	built(t, "b")
	if _, err := os.Stat(other); err != nil || !built(t, "a") {
		t.Errorf("the old entry stayed, or the other file went: %v", err)
	}
}
