// Package nvidia calls NVIDIA's libraries: the driver, NVRTC and cuBLASLt. It finds and loads them
// when they are first needed, so that tc builds and starts without any of them.
package nvidia

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/ebitengine/purego"
)

// majors are the versions of CUDA that tc works with, newest first.
var majors = []int{13, 12}

// A Version is one of CUDA's, as the driver counts: 12090 for 12.9.
type Version int

func (v Version) major() int     { return int(v) / 1000 }
func (v Version) String() string { return fmt.Sprintf("%d.%d", v.major(), v%1000/10) }

// A library is a part of the CUDA toolkit: its name in messages, its file without ".so", and the packages that hold it.
type library struct{ title, file, conda, pip string }

// open loads the first copy that works with a driver of the given version, or any copy if the version is 0. It fills
// in functions, as bind does.
func (l library) open(driver Version, functions any) (path string, err error) {
	folders := folders()
	var tooNew string
	for _, folder := range append(folders, "") { // "" leaves the search to the system's loader
		for _, major := range majors {
			path := filepath.Join(folder, fmt.Sprintf("%s.so.%d", l.file, major))
			if _, err := os.Stat(path); err != nil && folder != "" {
				continue
			}
			if driver != 0 && major > driver.major() {
				if folder != "" {
					tooNew = cmp.Or(tooNew, path)
				}
				continue
			}
			handle, err := purego.Dlopen(path, purego.RTLD_NOW)
			if err == nil {
				return path, bind(handle, path, functions)
			}
			if folder != "" {
				return "", fmt.Errorf("cannot load %s: %w", l.title, err)
			}
		}
	}

	return "", l.missing(driver, tooNew, folders)
}

// missing explains how to get a library that open did not find. tooNew is a copy that needs a later driver, if any.
func (l library) missing(driver Version, tooNew string, folders []string) error {
	major := majors[len(majors)-1]
	if driver != 0 {
		major = min(driver.major(), majors[0])
	}
	pip := l.pip + "-cu12"
	if major > 12 {
		pip = fmt.Sprintf("'%s==%d.*'", l.pip, major)
	}
	install := fmt.Sprintf("`pip install %s` or `conda install -c conda-forge %s cuda-version=%d`", pip, l.conda, major)
	if tooNew != "" {
		return fmt.Errorf("the NVIDIA driver supports CUDA %v, which is too old for %s\n"+
			"update the driver, or get an older %s with %s", driver, tooNew, l.title, install)
	}
	return fmt.Errorf("%s (%s.so.%d) was not found\nget it with %s, or set CUDA_HOME to a CUDA toolkit\nlooked in %s",
		l.title, l.file, major, install, strings.Join(append(folders, "the system's library folders"), ", "))
}

// FindNCCL gives the path of NCCL, without loading it if it is in one of the usual folders.
func FindNCCL() (string, error) {
	const file = "libnccl.so.2"
	for _, folder := range folders() {
		if _, err := os.Stat(filepath.Join(folder, file)); err == nil {
			return filepath.Join(folder, file), nil
		}
	}
	if _, err := purego.Dlopen(file, purego.RTLD_LAZY); err == nil {
		return file, nil
	}
	return "", fmt.Errorf("%s was not found; only a run on several GPUs needs it\n"+
		"get it with `pip install nvidia-nccl-cu12` or `conda install -c conda-forge nccl`", file)
}

// folders lists where a library may be: what the user has set comes first, then Python's
// environments, then the usual places of a toolkit.
func folders() []string {
	patterns := filepath.SplitList(os.Getenv("LD_LIBRARY_PATH"))
	toolkit := func(root string) {
		if root != "" {
			patterns = append(patterns, root+"/lib64", root+"/lib", root+"/targets/*/lib")
		}
	}
	python := func(root string) {
		if root != "" {
			packages := root + "/lib/python3*/*-packages/nvidia"
			patterns = append(patterns, packages+"/cu*/lib", packages+"/nccl/lib")
		}
	}
	toolkit(os.Getenv("CUDA_HOME"))
	toolkit(os.Getenv("CUDA_PATH"))
	python(os.Getenv("VIRTUAL_ENV"))
	python(os.Getenv("CONDA_PREFIX"))
	toolkit(os.Getenv("CONDA_PREFIX"))
	if interpreter, err := exec.LookPath("python3"); err == nil {
		python(filepath.Dir(filepath.Dir(interpreter)))
	}
	if home, err := os.UserHomeDir(); err == nil {
		python(home + "/.local")
	}
	python("/usr/local")
	toolkit("/usr/local/cuda*")
	toolkit("/opt/cuda")

	var found []string
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(pattern) // a malformed pattern names no folder
		for _, match := range matches {
			if folder, err := filepath.Abs(match); err == nil && !slices.Contains(found, folder) {
				found = append(found, folder)
			}
		}
	}
	return found
}

// bind fills each field of a struct of functions with the symbol that its tag names.
func bind(handle uintptr, path string, functions any) error {
	table := reflect.ValueOf(functions).Elem()
	for field, value := range table.Fields() {
		symbol := field.Tag.Get("c")
		address, err := purego.Dlsym(handle, symbol)
		if err != nil {
			return fmt.Errorf("%s is too old, or damaged: it has no %s", path, symbol)
		}
		purego.RegisterFunc(value.Addr().Interface(), address)
	}
	return nil
}
