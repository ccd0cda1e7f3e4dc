package cpu

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// processor describes the instructions that the host has.
var processor = sync.OnceValue(func() (description string) {
	file, err := os.Open("/proc/cpuinfo")
	if err != nil {
		description, _ = os.Hostname()
		return description
	}
	defer file.Close()
	for lines := bufio.NewScanner(file); lines.Scan() && lines.Text() != ""; {
		switch name, _, _ := strings.Cut(lines.Text(), ":"); strings.TrimSpace(name) {
		case "vendor_id", "cpu family", "model", "flags", "Features":
			description += lines.Text() + "\n"
		}
	}
	return description
})

// privateFile makes a file to load a library from. It is in memory where possible, because a temporary folder may be
// mounted noexec.
func privateFile() (file *os.File, path string, remove func(), err error) {
	fd, err := unix.MemfdCreate("tc-kernels", unix.MFD_CLOEXEC)
	if err != nil {
		return temporaryFile()
	}
	file, path = os.NewFile(uintptr(fd), "tc-kernels"), fmt.Sprintf("/proc/self/fd/%d", fd)
	if _, err := os.Stat(path); err != nil {
		file.Close()
		return temporaryFile()
	}
	return file, path, func() {}, nil
}

// preferHugePages is only a hint, so it ignores a refusal.
func preferHugePages(memory []byte) { _ = unix.Madvise(memory, unix.MADV_HUGEPAGE) }
