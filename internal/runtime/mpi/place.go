package mpi

import (
	"fmt"
	"math/bits"
	"os"
	"regexp"
	"strconv"
)

// A Place is what a rank shares its machine with.
type Place struct {
	Host      string
	LocalRank int // among the ranks of its machine
	Locals    int // ranks on its machine
	Sharers   int // of those, the ones that may run on the very cores that it may
	// Idle is the launcher's cores on the machine that no rank is allowed, and Cores all of them.
	// Both are 0 where the system does not tell.
	Idle, Cores int
}

// Place tells of this rank.
func (w *World) Place() Place {
	if w == nil {
		return Place{Locals: 1, Sharers: 1}
	}
	return w.place
}

// A seat is where a rank runs. Masks are of cores, in hexadecimal.
type seat struct{ Host, Mask, LauncherMask string }

func ownSeat() seat {
	host, _ := os.Hostname()
	return seat{host, maskOf(os.Getpid()), maskOf(os.Getppid())}
}

func maskOf(process int) string {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", process))
	if match := regexp.MustCompile(`Cpus_allowed:\s*(\S+)`).FindSubmatch(status); match != nil {
		return string(match[1])
	}
	return ""
}

func placeOf(rank int, seats []seat) Place {
	own := seats[rank]
	p := Place{Host: own.Host}
	var masks []string
	for other, s := range seats {
		if s.Host != own.Host {
			continue
		}
		masks = append(masks, s.Mask)
		if p.Locals++; other < rank {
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

// digit is 0 for the commas of a mask.
func digit(mask string, i int) uint64 {
	if i >= len(mask) {
		return 0
	}
	value, _ := strconv.ParseUint(mask[i:i+1], 16, 4)
	return value
}
