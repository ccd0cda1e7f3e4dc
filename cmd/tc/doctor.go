package main

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"tc/cpu"
	"tc/cuda"
	"tc/internal/base/cache"
	"tc/internal/base/host"
	"tc/internal/driver"
	"tc/internal/runtime/mpi"
)

type doctorCommand struct{}

func (*doctorCommand) Help() string {
	return "The CPU needs a C compiler. A GPU needs NVIDIA's driver, NVRTC and cuBLAS.\n\nExample:\n\n\ttc doctor"
}

// Run reports what is missing, but does not fail for it, since no user needs every part.
func (*doctorCommand) Run() error {
	var report strings.Builder
	for _, part := range []struct {
		name string
		find func() (string, error)
	}{
		{"C compiler", findCompiler},
		{"driver", cuda.Driver},
		{"GPUs", findGPUs},
		{"NVRTC", cuda.Compiler},
		{"cuBLAS", cuda.Blas},
		{"MPI", findMPI},
		{"NCCL", cuda.Collectives},
		{"cache", findCache},
	} {
		state := "ok"
		text, err := part.find()
		if err != nil {
			state, text = "missing", err.Error()
		}
		lead := fmt.Sprintf("%-8s %-11s ", state, part.name)
		fmt.Fprintln(&report, lead+strings.ReplaceAll(text, "\n", "\n"+strings.Repeat(" ", len(lead))))
	}
	target, err := driver.DefaultTarget(say)
	if err != nil {
		return err
	}
	_, err = fmt.Printf("%s\ntc run uses --target %s here.\n", &report, target)
	return err
}

func findCompiler() (string, error) {
	command, err := cpu.Compiler()
	if err != nil {
		return "", err
	}
	return versionOf(command...)
}

func findMPI() (string, error) {
	path, err := exec.LookPath("mpirun")
	if err != nil {
		return "", errors.New("mpirun is not on the PATH; a run on one device does not need it\n" +
			"get it with `apt install openmpi-bin` or `conda install -c conda-forge openmpi`")
	}
	if _, err := mpi.Compiler(); err != nil {
		return "", err
	}
	return versionOf(path)
}

// versionOf is the first line that a program prints for --version, and its path.
func versionOf(command ...string) (string, error) {
	output, err := exec.Command(command[0], append(command[1:], "--version")...).Output()
	if err != nil {
		return "", fmt.Errorf("%s --version fails: %w", strings.Join(command, " "), err)
	}
	first, _, _ := strings.Cut(string(output), "\n")
	return fmt.Sprintf("%s (%s)", first, command[0]), nil
}

func findGPUs() (string, error) {
	gpus, err := cuda.GPUs()
	if err != nil {
		return "", errors.New("none can be reached without a working driver")
	}
	var lines []string
	for i := range gpus {
		var free int
		gpu, err := cuda.Find(i)
		if err == nil {
			free, err = gpu.Free()
		}
		if err != nil {
			lines = append(lines, err.Error())
		} else {
			lines = append(lines, fmt.Sprintf("%v: %s free of %s", gpu, host.Size(free), host.Size(gpu.Memory)))
		}
	}
	return strings.Join(lines, "\n"), nil
}

func findCache() (string, error) {
	if dir := cache.Open().Dir(); dir != "" {
		return dir, nil
	}
	return "", errors.New("no folder can be written, so every run builds its kernels again\n" +
		"set TC_CACHE to a folder of your own")
}
