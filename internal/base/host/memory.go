// Package host is the machine that tc runs on: its free memory, and files that outlast a crash.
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
	if kiB, ok := number(root, "proc/meminfo", "MemAvailable:"); ok {
		free = kiB << 10
	}
	groups, _ := fs.ReadFile(root, "proc/self/cgroup")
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

// A hierarchy names the files of one version of Linux's control groups.
type hierarchy struct {
	mount, limit, usage string
	cache               []string // keys of memory.stat: part of the usage, but given back on demand
}

var (
	cgroupV1 = hierarchy{"sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", []string{"total_inactive_file", "total_active_file"}}
	cgroupV2 = hierarchy{"sys/fs/cgroup", "memory.max", "memory.current", []string{"inactive_file", "active_file"}}
)

// free is the least room in a group and those above it. A container sees its own group at the top.
func (h hierarchy) free(root fs.FS, group string) int {
	free := math.MaxInt
	for group = path.Join("/", group); ; group = path.Dir(group) {
		folder := path.Join(h.mount, group)
		if limit, ok := number(root, path.Join(folder, h.limit), ""); ok {
			used, _ := number(root, path.Join(folder, h.usage), "")
			for _, key := range h.cache {
				cached, _ := number(root, path.Join(folder, "memory.stat"), key)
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
	if kiB, ok := number(os.DirFS("/"), "proc/self/status", "VmHWM:"); ok {
		return kiB << 10
	}
	var usage syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_SELF, &usage) != nil {
		return 0
	}
	if runtime.GOOS == "darwin" {
		return int(usage.Maxrss)
	}
	return int(usage.Maxrss) << 10
}

// number reads the number that follows key at the start of a line.
func number(root fs.FS, file, key string) (int, bool) {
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
