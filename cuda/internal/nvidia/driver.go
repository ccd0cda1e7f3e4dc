package nvidia

import (
	"errors"
	"time"
)

// The driver's handles.
type (
	// A Pointer is an address in a GPU's memory.
	Pointer uint64
	// Pinned is page-locked host memory, which a GPU can copy while it computes.
	Pinned []byte
	// A Context is a GPU's primary context.
	Context uintptr
	// A Stream runs work in order.
	Stream uintptr
	// An Event marks a point in a stream.
	Event uintptr
	// A Module is a loaded cubin.
	Module uintptr
	// A Function is an entry point of a module.
	Function uintptr
	// A Graph is captured work, ready to launch.
	Graph uintptr
)

// OnDevice is the memory's address on a GPU. With unified addressing, that is the same as on the host.
func (p Pinned) OnDevice() Pointer { return Pointer(uintptr(address(p))) }

// A Resource is a handle that has to be released.
type Resource interface{ resource() }

func (Pointer) resource() {}
func (Pinned) resource()  {}
func (Stream) resource()  {}
func (Event) resource()   {}
func (Module) resource()  {}
func (Graph) resource()   {}

// Errors that a caller can explain better.
var (
	ErrOutOfMemory = errors.New("the GPU is out of memory")
	ErrNoDevice    = errors.New("the NVIDIA driver finds no GPU")
)

// Properties describe a GPU.
type Properties struct {
	Name       string
	Capability int // 90 for sm_90
	Memory     int
}

// A Driver is the part of CUDA's driver API that tc uses. The methods after Pop need a context to
// be pushed on the calling thread. Those that take a stream return before their work is done.
type Driver interface {
	Name() string
	Version() Version
	Devices() (int, error)
	Describe(device int) (Properties, error)
	Retain(device int) (Context, error)
	Push(Context) error
	Pop() error

	FreeMemory() (int, error)
	Allocate(bytes int) (Pointer, error)
	Pin(bytes int) (Pinned, error)
	NewStream() (Stream, error)
	NewEvent(timed bool) (Event, error)
	Load(cubin []byte) (Module, error)
	Release(Resource) error

	Zero(s Stream, to Pointer, bytes int) error
	Upload(s Stream, to Pointer, from []byte) error
	Download(s Stream, to []byte, from Pointer) error
	Copy(s Stream, to, from Pointer, bytes int) error

	Record(Stream, Event) error
	After(Stream, Event) error // makes the stream's later work wait for the event's last recording
	Finish(Stream) error       // blocks the host until the stream's work is done
	Await(Event) error         // blocks the host until the event's last recording is reached
	Elapsed(from, to Event) (time.Duration, error)

	// Function finds an entry point, and allows it `shared` bytes of dynamic shared memory.
	Function(m Module, name string, shared int) (Function, error)
	Launch(s Stream, f Function, grid, block [3]int, shared int, arguments []uint64) error
	// Capture makes a graph of what work queues on the stream, without running it.
	Capture(s Stream, work func() error) (Graph, error)
	Replay(Stream, Graph) error
}
