package nvidia

import (
	"bytes"
	"cmp"
	"fmt"
	"time"
	"unsafe"

	"github.com/ebitengine/purego"
)

// launchFunc is the signature of cuLaunchKernel.
type launchFunc = func(
	f Function, gridX, gridY, gridZ, blockX, blockY, blockZ, shared uint32, s Stream, arguments, extra *unsafe.Pointer,
) int32

// driverFunctions are the functions of libcuda that tc calls. bind fills them in.
type driverFunctions struct {
	Init         func(flags uint32) int32                          `c:"cuInit"`
	ErrorString  func(result int32, text **byte) int32             `c:"cuGetErrorString"`
	Version      func(*int32) int32                                `c:"cuDriverGetVersion"`
	DeviceCount  func(*int32) int32                                `c:"cuDeviceGetCount"`
	Device       func(device *int32, ordinal int32) int32          `c:"cuDeviceGet"`
	DeviceName   func(name *byte, size, device int32) int32        `c:"cuDeviceGetName"`
	DeviceMemory func(bytes *int, device int32) int32              `c:"cuDeviceTotalMem_v2"`
	Attribute    func(value *int32, attribute, device int32) int32 `c:"cuDeviceGetAttribute"`
	Retain       func(context *Context, device int32) int32        `c:"cuDevicePrimaryCtxRetain"`
	Push         func(Context) int32                               `c:"cuCtxPushCurrent_v2"`
	Pop          func(*Context) int32                              `c:"cuCtxPopCurrent_v2"`

	MemoryInfo func(free, total *int) int32                                     `c:"cuMemGetInfo_v2"`
	Allocate   func(pointer *Pointer, bytes int) int32                          `c:"cuMemAlloc_v2"`
	Free       func(Pointer) int32                                              `c:"cuMemFree_v2"`
	Pin        func(pointer **byte, bytes int) int32                            `c:"cuMemAllocHost_v2"`
	Unpin      func(unsafe.Pointer) int32                                       `c:"cuMemFreeHost"`
	Fill       func(to Pointer, value byte, bytes int, s Stream) int32          `c:"cuMemsetD8Async"`
	Upload     func(to Pointer, from unsafe.Pointer, bytes int, s Stream) int32 `c:"cuMemcpyHtoDAsync_v2"`
	Download   func(to unsafe.Pointer, from Pointer, bytes int, s Stream) int32 `c:"cuMemcpyDtoHAsync_v2"`
	Copy       func(to, from Pointer, bytes int, s Stream) int32                `c:"cuMemcpyDtoDAsync_v2"`

	NewStream     func(s *Stream, flags uint32) int32               `c:"cuStreamCreate"`
	DestroyStream func(Stream) int32                                `c:"cuStreamDestroy_v2"`
	Finish        func(Stream) int32                                `c:"cuStreamSynchronize"`
	After         func(s Stream, e Event, flags uint32) int32       `c:"cuStreamWaitEvent"`
	NewEvent      func(e *Event, flags uint32) int32                `c:"cuEventCreate"`
	DestroyEvent  func(Event) int32                                 `c:"cuEventDestroy_v2"`
	Record        func(Event, Stream) int32                         `c:"cuEventRecord"`
	Await         func(Event) int32                                 `c:"cuEventSynchronize"`
	Elapsed       func(milliseconds *float32, from, to Event) int32 `c:"cuEventElapsedTime"`

	Load        func(m *Module, image unsafe.Pointer) int32    `c:"cuModuleLoadData"`
	Unload      func(Module) int32                             `c:"cuModuleUnload"`
	Function    func(f *Function, m Module, name string) int32 `c:"cuModuleGetFunction"`
	SetFunction func(f Function, attribute, value int32) int32 `c:"cuFuncSetAttribute"`

	Launch launchFunc `c:"cuLaunchKernel"`

	BeginCapture    func(s Stream, mode int32) int32                     `c:"cuStreamBeginCapture_v2"`
	EndCapture      func(s Stream, captured *uintptr) int32              `c:"cuStreamEndCapture"`
	Instantiate     func(g *Graph, captured uintptr, flags uint64) int32 `c:"cuGraphInstantiateWithFlags"`
	DestroyCaptured func(uintptr) int32                                  `c:"cuGraphDestroy"`
	DestroyGraph    func(Graph) int32                                    `c:"cuGraphExecDestroy"`
	Replay          func(Graph, Stream) int32                            `c:"cuGraphLaunch"`
}

// libcuda is the Driver that needs no cgo.
type libcuda struct {
	c       driverFunctions
	version Version
}

func openLibcuda() (*libcuda, error) {
	const file = "libcuda.so.1"
	handle, err := purego.Dlopen(file, purego.RTLD_NOW)
	if err != nil {
		return nil, fmt.Errorf("no NVIDIA driver was found (%w)\n"+
			"install one of version 525 or later; in a container, pass the GPU in with --gpus all", err)
	}
	d := &libcuda{}
	if err := bind(handle, "the NVIDIA driver's "+file, &d.c); err != nil {
		return nil, err
	}
	var version int32
	if err := d.check(d.c.Version(&version)); err != nil {
		return nil, err
	}
	d.version = Version(version)
	if d.version.major() < majors[len(majors)-1] {
		return nil, fmt.Errorf("the NVIDIA driver supports CUDA %v, and tc needs 12.0\n"+
			"install one of version 525 or later", d.version)
	}
	if result := d.c.Init(0); result == noDevice {
		return nil, fmt.Errorf("%w\nsee what nvidia-smi says, and whether CUDA_VISIBLE_DEVICES hides it", ErrNoDevice)
	} else if result != 0 {
		return nil, fmt.Errorf("the NVIDIA driver does not start: %w", d.check(result))
	}
	return d, nil
}

func (d *libcuda) check(result int32) error {
	switch result {
	case 0:
		return nil
	case outOfMemory:
		return ErrOutOfMemory
	}
	var text *byte
	if d.c.ErrorString(result, &text) != 0 {
		return fmt.Errorf("CUDA error %d", result)
	}
	length := 0
	for *(*byte)(unsafe.Add(unsafe.Pointer(text), length)) != 0 {
		length++
	}
	return fmt.Errorf("%s (CUDA error %d)", unsafe.Slice(text, length), result)
}

func address(data []byte) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(data)) }

func milliseconds(ms float64) time.Duration { return time.Duration(ms * float64(time.Millisecond)) }

func eventFlags(timed bool) uint32 {
	if timed {
		return eventDefault
	}
	return eventDisableTiming
}

func (d *libcuda) Name() string     { return "purego" }
func (d *libcuda) Version() Version { return d.version }

func (d *libcuda) Devices() (int, error) {
	var count int32
	err := d.check(d.c.DeviceCount(&count))
	return int(count), err
}

func (d *libcuda) Describe(ordinal int) (p Properties, err error) {
	var device, major, minor int32
	if err := d.check(d.c.Device(&device, int32(ordinal))); err != nil {
		return p, err
	}
	name := make([]byte, 256)
	err = d.check(cmp.Or(d.c.DeviceName(&name[0], int32(len(name)), device), d.c.DeviceMemory(&p.Memory, device),
		d.c.Attribute(&major, capabilityMajor, device), d.c.Attribute(&minor, capabilityMinor, device)))
	name, _, _ = bytes.Cut(name, []byte{0})
	p.Name, p.Capability = string(name), int(10*major+minor)
	return p, err
}

func (d *libcuda) Retain(ordinal int) (context Context, err error) {
	var device int32
	if err = d.check(d.c.Device(&device, int32(ordinal))); err == nil {
		err = d.check(d.c.Retain(&context, device))
	}
	return context, err
}

func (d *libcuda) Push(context Context) error { return d.check(d.c.Push(context)) }
func (d *libcuda) Pop() error                 { return d.check(d.c.Pop(new(Context))) }

func (d *libcuda) FreeMemory() (free int, err error) {
	err = d.check(d.c.MemoryInfo(&free, new(int)))
	return free, err
}

func (d *libcuda) Allocate(bytes int) (pointer Pointer, err error) {
	err = d.check(d.c.Allocate(&pointer, bytes))
	return pointer, err
}

func (d *libcuda) Pin(bytes int) (Pinned, error) {
	var first *byte
	if result := d.c.Pin(&first, bytes); result == outOfMemory {
		return nil, fmt.Errorf("the host has no %d bytes to pin", bytes)
	} else if result != 0 {
		return nil, d.check(result)
	}
	return unsafe.Slice(first, bytes), nil
}

func (d *libcuda) NewStream() (s Stream, err error) {
	err = d.check(d.c.NewStream(&s, streamNonBlocking))
	return s, err
}

func (d *libcuda) NewEvent(timed bool) (e Event, err error) {
	err = d.check(d.c.NewEvent(&e, eventFlags(timed)))
	return e, err
}

func (d *libcuda) Load(cubin []byte) (m Module, err error) {
	err = d.check(d.c.Load(&m, address(cubin)))
	return m, err
}

func (d *libcuda) Release(resource Resource) error {
	var result int32
	switch r := resource.(type) {
	case Pointer:
		result = d.c.Free(r)
	case Pinned:
		result = d.c.Unpin(address(r))
	case Stream:
		result = d.c.DestroyStream(r)
	case Event:
		result = d.c.DestroyEvent(r)
	case Module:
		result = d.c.Unload(r)
	case Graph:
		result = d.c.DestroyGraph(r)
	}
	return d.check(result)
}

func (d *libcuda) Zero(s Stream, to Pointer, bytes int) error {
	return d.check(d.c.Fill(to, 0, bytes, s))
}

func (d *libcuda) Upload(s Stream, to Pointer, from []byte) error {
	return d.check(d.c.Upload(to, address(from), len(from), s))
}

func (d *libcuda) Download(s Stream, to []byte, from Pointer) error {
	return d.check(d.c.Download(address(to), from, len(to), s))
}

func (d *libcuda) Copy(s Stream, to, from Pointer, bytes int) error {
	return d.check(d.c.Copy(to, from, bytes, s))
}

func (d *libcuda) Record(s Stream, e Event) error { return d.check(d.c.Record(e, s)) }
func (d *libcuda) After(s Stream, e Event) error  { return d.check(d.c.After(s, e, 0)) }
func (d *libcuda) Finish(s Stream) error          { return d.check(d.c.Finish(s)) }
func (d *libcuda) Await(e Event) error            { return d.check(d.c.Await(e)) }
func (d *libcuda) Replay(s Stream, g Graph) error { return d.check(d.c.Replay(g, s)) }

func (d *libcuda) Elapsed(from, to Event) (time.Duration, error) {
	var ms float32
	err := d.check(d.c.Elapsed(&ms, from, to))
	return milliseconds(float64(ms)), err
}

func (d *libcuda) Function(m Module, name string, shared int) (f Function, err error) {
	if err = d.check(d.c.Function(&f, m, name)); err == nil && shared > 0 {
		if err = d.check(d.c.SetFunction(f, maxDynamicShared, int32(shared))); err != nil {
			err = fmt.Errorf("it cannot have %d bytes of shared memory: %w", shared, err)
		}
	}
	return f, err
}

// pointers is a launch's arguments as the driver takes them: a pointer to each.
func pointers(arguments []uint64) []unsafe.Pointer {
	to := make([]unsafe.Pointer, len(arguments))
	for i := range arguments {
		to[i] = unsafe.Pointer(&arguments[i])
	}
	return to
}

func (d *libcuda) Launch(s Stream, f Function, grid, block [3]int, shared int, arguments []uint64) error {
	return d.check(d.c.Launch(f, uint32(grid[0]), uint32(grid[1]), uint32(grid[2]),
		uint32(block[0]), uint32(block[1]), uint32(block[2]), uint32(shared), s, &pointers(arguments)[0], nil))
}

func (d *libcuda) Capture(s Stream, work func() error) (g Graph, err error) {
	if err := d.check(d.c.BeginCapture(s, captureThreadLocal)); err != nil {
		return 0, err
	}
	var captured uintptr
	err = cmp.Or(work(), d.check(d.c.EndCapture(s, &captured))) // a capture ends even if its work failed
	if captured != 0 {
		defer d.c.DestroyCaptured(captured)
	}
	if err == nil {
		err = d.check(d.c.Instantiate(&g, captured, 0))
	}
	return g, err
}
