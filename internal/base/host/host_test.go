package host

import (
	"io"
	"math"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"testing/fstest"
)

func TestFreeMemory(t *testing.T) {
	const meminfo = "MemTotal: 9000 kB\nMemAvailable:    1000 kB\n"
	for name, c := range map[string]struct {
		files map[string]string
		want  int
	}{
		"nothing is known": {nil, math.MaxInt},
		"no limit": {map[string]string{
			"proc/meminfo": meminfo, "proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "max\n",
		}, 1024000},
		"a parent's limit, less what is not cache": {map[string]string{
			"proc/meminfo": meminfo, "proc/self/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/b/memory.max": "9000\n",
			"sys/fs/cgroup/a/memory.max": "5000\n", "sys/fs/cgroup/a/memory.current": "3000\n",
			"sys/fs/cgroup/a/memory.stat": "anon 1500\ninactive_file 1000\nactive_file 500\n",
		}, 3500},
		"version 1 in a container": {map[string]string{
			"proc/meminfo": meminfo, "proc/self/cgroup": "5:cpu:/x\n4:memory:/docker/abc\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "8000\n",
			"sys/fs/cgroup/memory/memory.usage_in_bytes": "1000\n",
		}, 7000},
	} {
		root := fstest.MapFS{}
		for path, text := range c.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := freeMemory(root); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestReplaceKeepsTheOldFileOnFailure(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "state")
	write := func(text string, outcome error) error {
		return Replace(path, func(w io.Writer) error {
			_, _ = io.WriteString(w, text)
			return outcome
		})
	}
	if err := write("old", nil); err != nil {
		t.Fatal(err)
	}
	want := "cannot write " + path + ": no space left on device"
	if err := write("new", syscall.ENOSPC); err == nil || err.Error() != want {
		t.Errorf("the error is %v", err)
	}
	text, _ := os.ReadFile(path)
	if entries, _ := os.ReadDir(dir); string(text) != "old" || len(entries) != 1 {
		t.Errorf("the file holds %q, among %v", text, entries)
	}
}

func TestSize(t *testing.T) {
	for bytes, want := range map[int]string{
		0: "0 B", 1023: "1023 B", 1536: "1.50 KiB", 31 << 20: "31.0 MiB", 6 << 30: "6.00 GiB", math.MaxInt: "8.00 EiB",
	} {
		if got := Size(bytes); got != want {
			t.Errorf("Size(%d) = %s, want %s", bytes, got, want)
		}
	}
}
