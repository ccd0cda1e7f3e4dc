package cpu

import (
	"errors"
	"fmt"
	"os"

	"github.com/ebitengine/purego"
)

// A library is a program's kernels and runtime.c, loaded.
type library struct {
	file   *os.File // kept open: dlopen knows a library by its path, so no other may get the same descriptor
	handle uintptr

	open, prepare, run, runOnce, close uintptr // the runtime's functions
}

// openLibrary loads a library from a private copy of its bytes, so that nothing can replace them after their check.
func openLibrary(code []byte) (_ *library, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("loading the kernels: %w", err)
		}
	}()
	file, path, remove, err := privateFile()
	if err != nil {
		return nil, err
	}
	defer remove()
	l := &library{file: file}
	if _, err = file.Write(code); err == nil {
		l.handle, err = purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	symbols := map[string]*uintptr{
		"tc_open": &l.open, "tc_prepare": &l.prepare, "tc_run": &l.run, "tc_run_once": &l.runOnce, "tc_close": &l.close,
	}
	for name, address := range symbols {
		if *address, err = purego.Dlsym(l.handle, name); err != nil {
			return nil, errors.Join(err, l.unload())
		}
	}
	return l, nil
}

func (l *library) unload() error { return errors.Join(purego.Dlclose(l.handle), l.file.Close()) }

func temporaryFile() (file *os.File, path string, remove func(), err error) {
	if file, err = os.CreateTemp("", "tc-kernels-"); err != nil {
		return nil, "", nil, err
	}
	return file, file.Name(), func() { _ = os.Remove(file.Name()) }, nil
}
