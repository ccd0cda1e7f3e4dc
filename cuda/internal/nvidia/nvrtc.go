package nvidia

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ebitengine/purego"
)

// createFunc is the signature of nvrtcCreateProgram.
type createFunc = func(program *uintptr, source, name string, headers int32, texts, names **byte) int32

// nvrtcFunctions are the functions of NVRTC that tc calls. bind fills them in.
type nvrtcFunctions struct {
	Version     func(major, minor *int32) int32 `c:"nvrtcVersion"`
	ErrorString func(int32) string              `c:"nvrtcGetErrorString"`
	ArchCount   func(*int32) int32              `c:"nvrtcGetNumSupportedArchs"`
	Archs       func(*int32) int32              `c:"nvrtcGetSupportedArchs"`

	Create    createFunc                                               `c:"nvrtcCreateProgram"`
	Compile   func(program uintptr, count int32, options **byte) int32 `c:"nvrtcCompileProgram"`
	LogSize   func(program uintptr, bytes *int) int32                  `c:"nvrtcGetProgramLogSize"`
	Log       func(program uintptr, into *byte) int32                  `c:"nvrtcGetProgramLog"`
	CubinSize func(program uintptr, bytes *int) int32                  `c:"nvrtcGetCUBINSize"`
	Cubin     func(program uintptr, into *byte) int32                  `c:"nvrtcGetCUBIN"`
	Destroy   func(program *uintptr) int32                             `c:"nvrtcDestroyProgram"`
}

// NVRTC compiles CUDA source. It needs no GPU, and many goroutines may use it at once.
type NVRTC struct {
	Path    string
	Version Version
	Archs   []int32 // that it compiles for, in rising order

	c nvrtcFunctions
}

// OpenNVRTC loads an NVRTC whose code the driver can run, or any if the version is 0.
func OpenNVRTC(driver Version) (n *NVRTC, err error) {
	n = &NVRTC{}
	nvrtc := library{title: "NVRTC", file: "libnvrtc", conda: "cuda-nvrtc", pip: "nvidia-cuda-nvrtc"}
	if n.Path, err = nvrtc.open(driver, &n.c); err != nil {
		return nil, err
	}
	var major, minor, count int32
	if err := n.check(cmp.Or(n.c.Version(&major, &minor), n.c.ArchCount(&count))); err != nil {
		return nil, err
	}
	n.Version, n.Archs = Version(1000*major+10*minor), make([]int32, count)

	// NVRTC loads its builtins library by name alone, which fails in pip's folders unless it is loaded already. If it
	// is missing, the first compilation says so.
	if filepath.IsAbs(n.Path) {
		builtins := filepath.Join(filepath.Dir(n.Path), "libnvrtc-builtins.so."+n.Version.String())
		_, _ = purego.Dlopen(builtins, purego.RTLD_NOW)
	}
	return n, n.check(n.c.Archs(&n.Archs[0]))
}

func (n *NVRTC) check(result int32) error {
	if result == 0 {
		return nil
	}
	return fmt.Errorf("%s: %s", n.Path, n.c.ErrorString(result))
}

// Compile builds a cubin. The log holds the compiler's messages, whether it succeeds or not.
func (n *NVRTC) Compile(name, source string, options ...string) (cubin []byte, log string, err error) {
	var program uintptr
	if err := n.check(n.c.Create(&program, source, name, 0, nil, nil)); err != nil {
		return nil, "", err
	}
	defer n.c.Destroy(&program)
	const firstWithMinimal Version = 12040
	if n.Version >= firstWithMinimal {
		options = append(slices.Clip(options), "--minimal") // it then skips declarations that no kernel uses
	}
	texts := make([]*byte, len(options)+1)
	for i, option := range options {
		texts[i] = &[]byte(option + "\x00")[0]
	}
	failed := n.check(n.c.Compile(program, int32(len(options)), &texts[0]))

	fetch := func(size func(uintptr, *int) int32, get func(uintptr, *byte) int32) ([]byte, error) {
		var bytes int
		if err := n.check(size(program, &bytes)); err != nil || bytes == 0 {
			return nil, err
		}
		data := make([]byte, bytes)
		return data, n.check(get(program, &data[0]))
	}
	messages, err := fetch(n.c.LogSize, n.c.Log)
	if err = cmp.Or(failed, err); err == nil {
		cubin, err = fetch(n.c.CubinSize, n.c.Cubin)
	}
	return cubin, strings.TrimRight(string(messages), "\x00\n"), err
}
