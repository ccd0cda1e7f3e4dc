package mpi

import (
	"fmt"
	"math/bits"
	"os"
	"regexp"
	"strconv"
)

// A Place describes a rank's machine, and how the rank shares it with others.
type Place struct {
	Host      string
	LocalRank int // among the ranks of its machine
	Locals    int // ranks on its machine, itself included
	Sharers   int // of those, the ones that are bound to the same cores as it is
	// Cores counts the cores that the launcher may use on the machine, and Idle those of them that no rank may use.
	// Both are 0 where the system does not report them.
	Idle, Cores int
}

// Place returns this rank's place.
func (w *World) Place() Place {
	if w == nil {
		return Place{Locals: 1, Sharers: 1}
	}
	return w.place
}

// A binding is a rank's machine, and the cores that the rank and its launcher may run on. The masks
// are in hexadecimal, as Cpus_allowed has them in /proc/PID/status.
type binding struct{ Host, Mask, LauncherMask string }

func ownBinding() binding {
	host, _ := os.Hostname()
	return binding{host, maskOf(os.Getpid()), maskOf(os.Getppid())}
}

func maskOf(process int) string {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", process))
	if match := regexp.MustCompile(`Cpus_allowed:\s*(\S+)`).FindSubmatch(status); match != nil {
		return string(match[1])
	}
	return ""
}

func placeOf(rank int, bindings []binding) Place {
	own := bindings[rank]
	p := Place{Host: own.Host}
	var masks []string
	for other, s := range bindings {
		if s.Host != own.Host {
			continue
		}
		masks = append(masks, s.Mask)
		p.Locals++
		if other < rank {
			p.LocalRank++
		}
		if s.Mask == own.Mask {
			p.Sharers++
		}
	}
	for i := range len(own.LauncherMask) {
		cores := digit(own.LauncherMask, i)
		p.Cores += bits.OnesCount64(cores)
		for _, mask := range masks {
			cores &^= digit(mask, i)
		}
		p.Idle += bits.OnesCount64(cores)
	}
	return p
}

// digit is the value of character i of a mask: four cores. It is 0 for a comma, and past the end.
func digit(mask string, i int) uint64 {
	if i >= len(mask) {
		return 0
	}
	value, _ := strconv.ParseUint(mask[i:i+1], 16, 4)
	return value
}
