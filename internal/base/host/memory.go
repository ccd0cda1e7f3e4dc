// Package host measures and limits memory on the machine that tc runs on, and writes files that survive a crash.
package host

import (
	"io/fs"
	"math"
	"os"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// FreeMemory is the bytes that this process could still take without swapping or passing the limit
// of a control group. It is math.MaxInt where the system does not say.
func FreeMemory() int { return freeMemory(os.DirFS("/")) }

func freeMemory(root fs.FS) int {
	free := math.MaxInt
	if kiB, ok := readNumber(root, "proc/meminfo", "MemAvailable:"); ok {
		free = kiB << 10
	}
	groups, _ := fs.ReadFile(root, "proc/self/cgroup")
	// Each line is ID:CONTROLLERS:GROUP. Version 2 lists no controllers.
	for line := range strings.Lines(string(groups)) {
		switch fields := strings.SplitN(strings.TrimSpace(line), ":", 3); {
		case len(fields) < 3:
		case fields[1] == "":
			free = min(free, cgroupV2.free(root, fields[2]))
		case slices.Contains(strings.Split(fields[1], ","), "memory"):
			free = min(free, cgroupV1.free(root, fields[2]))
		}
	}
	return free
}

// A cgroupFiles names the files of one version of Linux's control groups.
type cgroupFiles struct {
	mount, limit, usage string
	cache               []string // keys of memory.stat for the page cache: in the usage, but freed on demand
}

var (
	cgroupV1 = cgroupFiles{
		mount: "sys/fs/cgroup/memory", limit: "memory.limit_in_bytes", usage: "memory.usage_in_bytes",
		cache: []string{"total_inactive_file", "total_active_file"},
	}
	cgroupV2 = cgroupFiles{
		mount: "sys/fs/cgroup", limit: "memory.max", usage: "memory.current",
		cache: []string{"inactive_file", "active_file"},
	}
)

// free is the least free memory of a group and its ancestors. A container sees its own group as the root.
func (h cgroupFiles) free(root fs.FS, group string) int {
	free := math.MaxInt
	for group = path.Join("/", group); ; group = path.Dir(group) {
		folder := path.Join(h.mount, group)
		if limit, ok := readNumber(root, path.Join(folder, h.limit), ""); ok {
			used, _ := readNumber(root, path.Join(folder, h.usage), "")
			for _, key := range h.cache {
				cached, _ := readNumber(root, path.Join(folder, "memory.stat"), key)
				used -= cached
			}
			free = min(free, max(limit-max(used, 0), 0))
		}
		if group == "/" {
			return free
		}
	}
}

// PeakMemory is the most bytes that this process has had resident.
func PeakMemory() int {
	// On Linux, getrusage would count the parent's memory from before exec.
	if kiB, ok := readNumber(os.DirFS("/"), "proc/self/status", "VmHWM:"); ok {
		return kiB << 10
	}
	var usage syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_SELF, &usage) != nil {
		return 0
	}
	if runtime.GOOS == "darwin" { // macOS counts bytes, and other systems KiB
		return int(usage.Maxrss)
	}
	return int(usage.Maxrss) << 10
}

// readNumber reads the number that follows key at the start of a line.
func readNumber(root fs.FS, file, key string) (int, bool) {
	text, _ := fs.ReadFile(root, file)
	for line := range strings.Lines(string(text)) {
		rest, found := strings.CutPrefix(line, key)
		if fields := strings.Fields(rest); found && len(fields) > 0 {
			n, err := strconv.Atoi(fields[0])
			return n, err == nil
		}
	}
	return 0, false
}
