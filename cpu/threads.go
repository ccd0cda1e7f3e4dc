package cpu

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"

	"tc/codegen/c"
)

const (
	// ScratchBytes is what each thread has outside the arena.
	ScratchBytes = c.ScratchBytes
	maxThreads   = 1024
)

// DefaultThreads is the cores that this process may run on, or fewer if its control group has a quota.
func DefaultThreads() int { return min(runtime.NumCPU(), quota(os.DirFS("/")), maxThreads) }

// quota is the fewest cores, rounded up, that the process's control groups and their ancestors allow.
func quota(root fs.FS) int {
	read := func(name ...string) string {
		data, _ := fs.ReadFile(root, path.Join(name...))
		return strings.TrimSpace(string(data))
	}
	cores := math.MaxInt
	for line := range strings.SplitSeq(read("proc/self/cgroup"), "\n") {
		fields := strings.SplitN(line, ":", 3) // number:controllers:path, with no controllers in version 2
		if len(fields) < 3 || fields[1] != "" && !slices.Contains(strings.Split(fields[1], ","), "cpu") {
			continue
		}
		for group := path.Join("/", fields[2]); ; group = path.Dir(group) {
			limit := read("sys/fs/cgroup", group, "cpu.max")
			if fields[1] != "" { // version 1
				folder := path.Join("sys/fs/cgroup/cpu", group)
				limit = read(folder, "cpu.cfs_quota_us") + " " + read(folder, "cpu.cfs_period_us")
			}
			var time, period int
			if _, err := fmt.Sscan(limit, &time, &period); err == nil && time > 0 && period > 0 {
				cores = min(cores, (time+period-1)/period)
			}
			if group == "/" {
				break
			}
		}
	}
	return cores
}
