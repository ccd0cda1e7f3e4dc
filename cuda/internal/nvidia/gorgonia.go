//go:build gorgonia

package nvidia

import (
	"cmp"
	"errors"
	"time"
	"unsafe"

	"gorgonia.org/cu"
)

// gorgonia is the Driver on gorgonia.org/cu. What that package lacks (graphs, pinned memory and a
// function's attributes) is left to libcuda, in the same context.
type gorgonia struct{ *libcuda }

// OpenDriver loads and starts the driver.
func OpenDriver() (Driver, error) {
	rest, err := openLibcuda()
	return gorgonia{rest}, err
}

// as converts between our handles and cu's, which are structs around the same pointer.
func as[To, From any](handle From) To { return *(*To)(unsafe.Pointer(&handle)) }

// translated turns cu's out-of-memory error into ours.
func translated(err error) error {
	if errors.Is(err, cu.OutOfMemory) {
		return ErrOutOfMemory
	}
	return err
}

func (gorgonia) Name() string          { return "gorgonia.org/cu" }
func (gorgonia) Version() Version      { return Version(cu.Version()) }
func (gorgonia) Devices() (int, error) { return cu.NumDevices() }

func (gorgonia) Describe(ordinal int) (Properties, error) {
	device, err := cu.GetDevice(ordinal)
	if err != nil {
		return Properties{}, err
	}
	name, noName := device.Name()
	memory, noMemory := device.TotalMem()
	major, noMajor := device.Attribute(cu.ComputeCapabilityMajor)
	minor, noMinor := device.Attribute(cu.ComputeCapabilityMinor)
	return Properties{name, 10*major + minor, int(memory)}, cmp.Or(noName, noMemory, noMajor, noMinor)
}

func (gorgonia) Retain(ordinal int) (Context, error) {
	device, err := cu.GetDevice(ordinal)
	if err != nil {
		return 0, err
	}
	context, err := device.RetainPrimaryCtx()
	return as[Context](context), translated(err)
}

func (gorgonia) Push(context Context) error { return cu.PushCurrentCtx(as[cu.CUContext](context)) }

func (gorgonia) Pop() error {
	_, err := cu.PopCurrentCtx()
	return err
}

func (gorgonia) FreeMemory() (int, error) {
	free, _, err := cu.MemInfo()
	return int(free), err
}

func (gorgonia) Allocate(bytes int) (Pointer, error) {
	pointer, err := cu.MemAlloc(int64(bytes))
	return Pointer(pointer), translated(err)
}

func (gorgonia) NewStream() (Stream, error) {
	stream, err := cu.MakeStream(cu.NonBlocking)
	return as[Stream](stream), translated(err)
}

func (gorgonia) NewEvent(timed bool) (Event, error) {
	event, err := cu.MakeEvent(cu.EventFlags(eventFlags(timed)))
	return as[Event](event), translated(err)
}

func (gorgonia) Load(cubin []byte) (Module, error) {
	module, err := cu.LoadData(string(cubin))
	return as[Module](module), translated(err)
}

func (g gorgonia) Release(resource Resource) error {
	switch r := resource.(type) {
	case Pointer:
		return cu.MemFree(cu.DevicePtr(r))
	case Stream:
		return new(as[cu.Stream](r)).Destroy()
	case Event:
		return cu.DestroyEvent(new(as[cu.Event](r)))
	case Module:
		return as[cu.Module](r).Unload()
	}
	return g.libcuda.Release(resource)
}

func (gorgonia) Zero(s Stream, to Pointer, bytes int) error {
	return cu.MemsetD8Async(cu.DevicePtr(to), 0, int64(bytes), as[cu.Stream](s))
}

func (gorgonia) Upload(s Stream, to Pointer, from []byte) error {
	return cu.MemcpyHtoDAsync(cu.DevicePtr(to), address(from), int64(len(from)), as[cu.Stream](s))
}

func (gorgonia) Download(s Stream, to []byte, from Pointer) error {
	return cu.MemcpyDtoHAsync(address(to), cu.DevicePtr(from), int64(len(to)), as[cu.Stream](s))
}

func (gorgonia) Copy(s Stream, to, from Pointer, bytes int) error {
	return cu.MemcpyDtoDAsync(cu.DevicePtr(to), cu.DevicePtr(from), int64(bytes), as[cu.Stream](s))
}

func (gorgonia) Record(s Stream, e Event) error { return as[cu.Event](e).Record(as[cu.Stream](s)) }
func (gorgonia) After(s Stream, e Event) error  { return as[cu.Stream](s).Wait(as[cu.Event](e), 0) }
func (gorgonia) Finish(s Stream) error          { return as[cu.Stream](s).Synchronize() }
func (gorgonia) Await(e Event) error            { return as[cu.Event](e).Synchronize() }

func (gorgonia) Elapsed(from, to Event) (time.Duration, error) {
	ms, err := as[cu.Event](from).Elapsed(as[cu.Event](to))
	return milliseconds(ms), err
}

func (gorgonia) Launch(s Stream, f Function, grid, block [3]int, shared int, arguments []uint64) error {
	return as[cu.Function](f).Launch(
		grid[0], grid[1], grid[2], block[0], block[1], block[2], shared, as[cu.Stream](s), pointers(arguments))
}
