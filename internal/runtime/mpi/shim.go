package mpi

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/ebitengine/purego"

	"tc/internal/base/cache"
)

//go:embed shim/shim.c
var shimSource []byte

// A shim has the functions of shim.c, once that is built and loaded.
type shim struct {
	Join      func(rank, size *int32)                         `c:"tc_join"`
	Barrier   func()                                          `c:"tc_barrier"`
	Leave     func()                                          `c:"tc_leave"`
	Fail      func(word *uint64, milliseconds int32) int32    `c:"tc_fail"`
	Abort     func(code int32)                                `c:"tc_abort"`
	Broadcast func(data []byte, bytes, root int32)            `c:"tc_broadcast"`
	Gather    func(mine, all []byte, bytes, everywhere int32) `c:"tc_gather"`

	AllReduce     func(slot int32, data []byte, count int32)          `c:"tc_all_reduce"`
	Reduce        func(slot int32, in, out []byte, count, root int32) `c:"tc_reduce"`
	ReduceScatter func(slot int32, in, out []byte, count int32)       `c:"tc_reduce_scatter"`
	AllGather     func(slot int32, in, out []byte, count int32)       `c:"tc_all_gather"`
	Ended         func(slot int32) int32                              `c:"tc_ended"`
	Await         func(slot int32)                                    `c:"tc_await"`
}

// Compiler is the path of $MPICC, or else of the mpicc that belongs with the launcher, or else of
// the one on the PATH.
func Compiler() (string, error) {
	name := cmp.Or(os.Getenv("MPICC"), besideLauncher(), "mpicc")
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("several ranks need MPI's C compiler, and %s was not found\n"+
			"get it with `apt install libopenmpi-dev`, load your cluster's MPI module, or set MPICC", name)
	}
	return path, nil
}

// besideLauncher finds the mpicc in the folder of this process's launcher, or returns "". Debian keeps
// several MPIs in one folder, with suffixes on their names.
func besideLauncher() string {
	parent, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", os.Getppid()))
	kind, known := map[string]string{
		"orterun": "openmpi", "orted": "openmpi", "prterun": "openmpi", "prted": "openmpi", "hydra_pmi_proxy": "mpich",
	}[filepath.Base(parent)]
	for _, name := range []string{"mpicc." + kind, "mpicc"} {
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(parent), name)); known && err == nil {
			return path
		}
	}
	return ""
}

// load builds the shim, or finds it in the cache, and loads it and with it MPI.
func (s *shim) load(compiler string) error {
	dir, err := os.MkdirTemp("", "tc-mpi-")
	if err != nil {
		return fmt.Errorf("loading MPI needs a temporary folder (set $TMPDIR): %w", err)
	}
	defer os.RemoveAll(dir)
	source, object := filepath.Join(dir, "shim.c"), filepath.Join(dir, "shim.so")
	flags, _ := exec.Command(compiler, "-show").Output() // these identify the installation, if mpicc has -show
	options := []string{"-O2", "-shared", "-fPIC"}
	for flag := range strings.FieldsSeq(string(flags)) {
		if folder, ok := strings.CutPrefix(flag, "-L"); ok { // not every mpicc sets the run-time search path
			options = append(options, "-Wl,-rpath,"+folder)
		}
	}
	installed, _ := filepath.EvalSymlinks(compiler)
	key := cache.KeyOf(installed, string(flags), fmt.Sprint(options), string(shimSource))
	code, err := cache.Open().Get(key, func() ([]byte, error) {
		if err := os.WriteFile(source, shimSource, 0o600); err != nil {
			return nil, err
		}
		build := exec.Command(compiler, append(options, "-o", object, source)...)
		if output, err := build.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("%s failed (%w); are MPI's headers installed (`apt install libopenmpi-dev`)?\n%s",
				compiler, err, output)
		}
		return os.ReadFile(object)
	})
	if err != nil {
		return err
	}
	written := os.WriteFile(object, code, 0o600)
	handle, err := purego.Dlopen(object, purego.RTLD_NOW|purego.RTLD_GLOBAL) // Open MPI's plug-ins look for its symbols
	if err := errors.Join(written, err); err != nil {
		return fmt.Errorf("cannot load the MPI of %s: %w", compiler, err)
	}
	for field, function := range reflect.ValueOf(s).Elem().Fields() {
		purego.RegisterLibFunc(function.Addr().Interface(), handle, field.Tag.Get("c"))
	}
	return nil
}
