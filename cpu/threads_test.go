package cpu

import (
	"math"
	"testing"
	"testing/fstest"
)

func TestQuota(t *testing.T) {
	for name, test := range map[string]struct {
		files map[string]string
		want  int
	}{
		"no groups": {nil, math.MaxInt},
		"no limit": {map[string]string{
			"proc/self/cgroup":      "0::/\n",
			"sys/fs/cgroup/cpu.max": "max 100000\n",
		}, math.MaxInt},
		"a parent's": {map[string]string{
			"proc/self/cgroup":          "0::/a/b\n",
			"sys/fs/cgroup/a/b/cpu.max": "800000 100000\n",
			"sys/fs/cgroup/a/cpu.max":   "250000 100000\n",
		}, 3},
		"the first version, in a container": {map[string]string{
			"proc/self/cgroup":                    "3:cpuset:/x\n2:cpu,cpuacct:/docker/1\n",
			"sys/fs/cgroup/cpu/cpu.cfs_quota_us":  "50000\n",
			"sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
		}, 1},
	} {
		root := fstest.MapFS{}
		for path, data := range test.files {
			root[path] = &fstest.MapFile{Data: []byte(data)}
		}
		if got := quota(root); got != test.want {
			t.Errorf("%s: %d cores, want %d", name, got, test.want)
		}
	}
}
