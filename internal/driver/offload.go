package driver

import (
	"cmp"
	"strconv"
	"strings"

	"tc/internal/base/host"
	"tc/internal/driver/build"
	"tc/internal/runtime/offload"
)

// OffloadHost is the value of Options.Offload for the host's pinned memory.
const OffloadHost = "host"

// The speeds that plans assume: most of PCIe 4.0's sixteen lanes, and a modest NVMe disk.
var (
	toHost = build.Offload{Flag: "--offload host", Bandwidth: 20e9, Latency: 10e-6}
	toFile = build.Offload{Flag: "--offload DIR", Bandwidth: 2e9, Latency: 50e-6}
)

// resolveOffload describes the second space. Without one it describes the usual one, for the advice in a refusal.
func (c *Compiler) resolveOffload() error {
	o, stored := &c.Options, c.archive.Options
	o.Offload = cmp.Or(o.Offload, stored["offload"])
	o.OffloadBudget = cmp.Or(o.OffloadBudget, stored["offload-budget"])
	o.OffloadBandwidth = cmp.Or(o.OffloadBandwidth, stored["offload-bandwidth"])
	switch {
	case o.Offload == OffloadHost && o.Target != "cuda":
		return badOption("--offload host is for --target cuda; on %s the arena is in the host's memory, "+
			"so give a folder", o.Target)
	case o.Offload == "" && o.OffloadBudget != "":
		return badOption("--offload-budget needs --offload")
	case o.Target == "cuda" && o.offloadDir() == "":
		c.build.Offload = toHost
	default:
		c.build.Offload = toFile
	}
	c.build.Offload.Enabled = o.Offload != ""
	var err error
	if c.build.Offload.Budget, err = parseSize("--offload-budget", o.OffloadBudget); err != nil {
		return err
	}
	bandwidth, err := parseSize("--offload-bandwidth", strings.TrimSuffix(o.OffloadBandwidth, "/s"))
	c.build.Offload.Bandwidth = cmp.Or(float64(bandwidth), c.build.Offload.Bandwidth)
	return err
}

// offloadDir is the folder of the second space, or "".
func (o *Options) offloadDir() string {
	if o.Offload == OffloadHost {
		return ""
	}
	return o.Offload
}

// parseSize gives 0 for the empty text.
func parseSize(flag, text string) (int, error) {
	budget, err := build.ParseBudget(text)
	if bytes := budget.Limit(0); text == "" || err == nil && budget == build.Bytes(bytes) {
		return bytes, nil
	}
	return 0, badOption("%s takes a size such as 16GiB, not %q", flag, text)
}

// limitOffloading bounds the second space by what is free, if a plan needs more and no bound was given. It reports
// whether it did.
func (c *Compiler) limitOffloading(plan *build.Plan) (bool, error) {
	const reserve = 256 << 20 // for the run's own files, or for the process
	if c.Options.Offload == "" || c.Options.Target == "interp" {
		return false, nil
	}
	free, inMemory := host.FreeMemory(), false
	if dir := c.Options.offloadDir(); dir != "" {
		var err error
		if free, inMemory, err = offload.Free(dir); err != nil {
			return false, err
		}
		if inMemory {
			c.Options.Say("warning: %s is itself in memory, so offloading to it saves none; give a folder on a disk",
				dir)
		}
	}
	free /= c.Options.World.Place().Locals
	if plan.Launch.Offloaded <= free || c.Options.OffloadBudget != "" {
		return false, nil
	}
	room := max(free-reserve, free/2, 1)
	c.Options.Say("offloading would take %s and only %s is free, so tc plans for that",
		host.Size(plan.Launch.Offloaded), host.Size(free))
	c.Options.OffloadBudget, c.build.Offload.Budget = strconv.Itoa(room), room
	return true, nil
}
