package cpu

import "golang.org/x/sys/unix"

// processor describes the instructions that the host has.
func processor() string {
	name, _ := unix.Sysctl("machdep.cpu.brand_string")
	return name
}

var privateFile = temporaryFile

func preferHugePages([]byte) {}
