// Package cpu runs a launch list on the host: it builds the kernels with the system's C compiler,
// loads them, and owns the arena and the threads.
package cpu

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"tc/internal/ir/graph"
	"tc/internal/ir/launch"
	"tc/internal/runtime/device"
	"tc/internal/runtime/offload"
)

// Options say how a program runs. None of them changes a result.
type Options struct {
	Threads int // 0 for DefaultThreads
	// Objects come from Build, and are used instead of compiling. They are ignored if they are damaged, or are for
	// other kernels or another processor.
	Objects []byte
	Peers   device.Peers // for a program with collectives
	Offload string       // the folder for a program's second space; by default the system's temporary one
}

const hugePage = 2 << 20 // bytes

// A machine is a program loaded on the CPU. It implements device.Stepper.
type machine struct {
	program  *launch.Program
	library  *library
	pool     uintptr   // runtime.c's threads, from tc_open
	routines []uintptr // from tc_prepare
	mapping  []byte    // the memory that holds the arena
	arena    []byte
	peers    device.Peers
	inFlight int // collectives that have started and not been waited for

	// Submit returns only when its run has ended. The results stay in the arena, and are copied to spare only if
	// another run starts before they are collected.
	waiting []finishedRun
	spare   []byte
	results [][]byte
	call    [4]uintptr // tc_run's arguments, kept here so that a run allocates nothing

	loops   map[*launch.Loop]unrolledLoop // each loop that is a routine's own launch; zero if it is long
	words   []uint64                      // the launches of a loop that are next to run
	starved bool                          // the runtime had no memory for some of those

	file    *offload.File // the second space, if there is one
	mover   *offload.Mover
	failure error // of a transfer
}

// A finishedRun has results that wait for Collect.
type finishedRun struct {
	routine *launch.Routine
	out     []byte // the bytes of routine.Out
}

// Open builds and loads a program. If it needs a C compiler and there is none, the error is a *NoCompilerError.
func Open(p *launch.Program, options Options) (device.Stepper, error) {
	threads := cmp.Or(options.Threads, DefaultThreads())
	if threads < 1 || threads > maxThreads {
		return nil, fmt.Errorf("the number of threads must be from 1 to %d, not %d", maxThreads, threads)
	}
	library, err := load(p, options.Objects)
	if err != nil {
		return nil, err
	}
	m := &machine{program: p, library: library, peers: options.Peers, routines: make([]uintptr, len(p.Routines))}
	if err = m.openFile(options.Offload); err == nil {
		err = m.start(threads)
	}
	if err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

// start maps the arena, starts the threads, and gives each routine to the runtime.
func (m *machine) start(threads int) (err error) {
	// The arena starts on a huge page. The rest of the mapping is never touched, so takes no memory.
	size := m.program.Arena
	m.mapping, err = unix.Mmap(-1, 0, size+hugePage, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return fmt.Errorf("the system refused an arena of %d bytes: %w", size, err)
	}
	skip := int(-uintptr(unsafe.Pointer(&m.mapping[0])) % hugePage)
	m.arena = m.mapping[skip : skip+size : skip+size]
	preferHugePages(m.arena)
	for _, constant := range m.program.Constants {
		copy(m.arena[constant.Offset:], constant.Data)
	}

	m.pool, _, _ = purego.SyscallN(m.library.open, uintptr(threads))
	if m.pool == 0 {
		return fmt.Errorf("the system refused to start %d threads", threads)
	}
	for i, routine := range m.program.Routines {
		var words []uint64
		for k := range routine.Launches {
			words = encode(words, &routine.Launches[k])
		}
		m.routines[i] = m.hand(m.library.prepare, words, len(routine.Launches))
		if m.routines[i] == 0 {
			return fmt.Errorf("no memory for the %d launches of %s", len(routine.Launches), routine.Name)
		}
	}
	m.unrollShortLoops()
	return nil
}

// hand calls a function of the runtime that takes encoded launches.
func (m *machine) hand(function uintptr, words []uint64, launches int) uintptr {
	result, _, _ := purego.SyscallN(function, m.pool, uintptr(unsafe.Pointer(unsafe.SliceData(m.arena))),
		uintptr(unsafe.Pointer(unsafe.SliceData(words))), uintptr(launches), uintptr(len(words)))
	return result
}

// encode appends a launch in the layout of runtime.c's struct launch.
func encode(words []uint64, l *launch.Launch) []uint64 {
	words = append(words, uint64(l.Kernel), uint64(l.Workspace.Offset), uint64(len(l.Operands)), uint64(len(l.Scalars)))
	for _, offset := range l.Operands {
		words = append(words, uint64(offset))
	}
	return append(words, l.Scalars...)
}

func (m *machine) slot(s launch.Slot) []byte { return m.arena[s.Offset:][:s.Bytes] }

func (m *machine) Submit(number int, count graph.Count, inputs [][]byte) error {
	return m.Step(number, count, inputs, nil)
}

func (m *machine) Step(number int, count graph.Count, inputs [][]byte, visit func(int, time.Duration)) error {
	if err := m.checkRun(number, inputs); err != nil {
		return err
	}
	routine := &m.program.Routines[number]
	if len(m.waiting) > 0 {
		m.spare = append(m.spare[:0], m.waiting[0].out...)
		m.waiting[0].out = m.spare
	}
	count.Put(m.slot(routine.Counters))
	for i, input := range inputs {
		copy(m.slot(routine.Inputs[i]), input)
	}
	if visit == nil {
		m.run(number, 0, len(routine.Launches))
	} else {
		for i := range routine.Launches {
			before := m.Waited()
			took := m.run(number, i, i+1)
			visit(i, took-(m.Waited()-before))
		}
	}
	if m.failure != nil {
		return m.failure
	}
	if m.starved {
		return fmt.Errorf("no memory for the launches of a loop in %s", routine.Name)
	}
	m.waiting = append(m.waiting, finishedRun{routine, m.slot(routine.Out)})
	return nil
}

// checkRun says why a run cannot start, or returns nil.
func (m *machine) checkRun(routine int, inputs [][]byte) error {
	switch {
	case m.pool == 0:
		return errors.New("the device is closed")
	case len(m.waiting) == device.MaxWaiting:
		return device.ErrBusy
	}
	return m.program.CheckInputs(routine, inputs)
}

func (m *machine) run(routine, begin, end int) time.Duration {
	if m.peers != nil || len(m.loops) > 0 || m.file != nil {
		return m.runInStretches(routine, begin, end)
	}
	return m.runKernels(routine, begin, end)
}

func (m *machine) runKernels(routine, begin, end int) time.Duration {
	m.call = [...]uintptr{m.pool, m.routines[routine], uintptr(begin), uintptr(end)}
	took, _, _ := purego.SyscallN(m.library.run, m.call[:]...)
	return time.Duration(took)
}

func (m *machine) Collect() ([][]byte, error) {
	if len(m.waiting) == 0 {
		return nil, errors.New("no run waits to be collected")
	}
	run := m.waiting[0]
	m.waiting = slices.Delete(m.waiting, 0, 1)
	m.results = m.results[:0]
	for _, s := range run.routine.Results {
		var result []byte
		if s.Bytes > 0 {
			result = run.out[s.Offset-run.routine.Out.Offset:][:s.Bytes]
		}
		m.results = append(m.results, result)
	}
	return m.results, nil
}

func (m *machine) Write(variable, offset int, data []byte) error {
	at, offloaded, err := m.program.Locate(variable, offset, len(data))
	switch {
	case err != nil:
		return err
	case offloaded:
		return m.file.Write(at, data)
	}
	return m.Poke(at, data)
}

func (m *machine) Read(variable, offset int, into []byte) error {
	at, offloaded, err := m.program.Locate(variable, offset, len(into))
	if err := cmp.Or(err, m.failure, m.file.Check()); err != nil {
		return err
	}
	if offloaded {
		return m.file.Read(at, into)
	}
	return m.Peek(at, into)
}

// arenaBytes returns a part of the arena, after checking its bounds.
func (m *machine) arenaBytes(offset, bytes int) ([]byte, error) {
	if offset < 0 || offset+bytes > len(m.arena) {
		return nil, fmt.Errorf("bytes %d to %d are outside the arena", offset, offset+bytes)
	}
	return m.arena[offset:][:bytes], nil
}

func (m *machine) Poke(offset int, data []byte) error {
	part, err := m.arenaBytes(offset, len(data))
	copy(part, data)
	return err
}

func (m *machine) Peek(offset int, into []byte) error {
	part, err := m.arenaBytes(offset, len(into))
	copy(into, part)
	return err
}

func (m *machine) Close() error {
	m.mover.Close()
	err := m.file.Close()
	if m.pool != 0 {
		purego.SyscallN(m.library.close, m.pool)
	}
	if m.mapping != nil {
		err = errors.Join(err, unix.Munmap(m.mapping))
	}
	if m.library != nil {
		err = errors.Join(err, m.library.unload())
	}
	*m = machine{program: m.program}
	return err
}
