package tests

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// succeed runs a program in a folder, and returns what it prints. A nil env is this process's.
func succeed(t *testing.T, folder string, env []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = folder, env
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, output)
	}
	return string(output)
}

// firstUse does what a new user does, with an empty home: once with a C compiler, and once with none.
func firstUse(t *testing.T, program string, runFlags ...string) {
	for name, path := range map[string]string{"cpu": os.Getenv("PATH"), "interp": t.TempDir()} {
		t.Run(name, func(t *testing.T) {
			folder, env := t.TempDir(), []string{"HOME=" + t.TempDir(), "PATH=" + path, "CUDA_VISIBLE_DEVICES="}
			expect := func(want string, args ...string) string {
				t.Helper()
				output := succeed(t, folder, env, program, args...)
				if !strings.Contains(output, want) {
					t.Errorf("tc %s does not print %q:\n%s", strings.Join(args, " "), want, output)
				}
				return output
			}
			expect("wrote model.tl", "init")
			expect("The arena is", "plan", "--memory")
			expect("wrote model.tcx", "compile", "model.tl")
			args := append([]string{"run"}, runFlags...)
			if name == "interp" {
				args = append(args, "--steps", "2", "--set", "batch=4")
			}
			output := expect("digits_right", args...)
			warns := strings.Contains(output, "slow") && strings.Contains(output, "no C compiler")
			if warns != (name == "interp") || !strings.Contains(output, " on "+name) {
				t.Errorf("the run says:\n%s", output)
			}
		})
	}
}

func TestFirstUse(t *testing.T) {
	slow(t)
	t.Parallel()
	dependOnSources()
	firstUse(t, binary, "--steps", "2")
}

func TestFirstUseOfAnArchive(t *testing.T) {
	long(t)
	dependOnSources()
	dist, name := t.TempDir(), fmt.Sprintf("tc-v9.8.7-%s-%s", runtime.GOOS, runtime.GOARCH)
	succeed(t, "..", nil, "scripts/release", "v9.8.7", dist)
	archives, sums := glob(t, filepath.Join(dist, "*.tar.gz")), ""
	for _, archive := range glob(t, filepath.Join(dist, "tc-*")) { // with the wheels, where pip is installed
		sums += fmt.Sprintf("%x  %s\n", sha256.Sum256(read(t, archive)), filepath.Base(archive))
	}
	if got := string(read(t, dist, "SHA256SUMS")); got != sums || len(archives) != 4 {
		t.Errorf("the checksums are\n%swant four:\n%s", got, sums)
	}
	succeed(t, dist, nil, "tar", "-xzf", name+".tar.gz")
	program := filepath.Join(dist, name, "tc")
	if version := succeed(t, dist, nil, program, "version"); !strings.HasPrefix(version, "tc v9.8.7 ") {
		t.Errorf("the version is %s", version)
	}
	firstUse(t, program)
}

// This tests the last commit, not the working tree.
func TestFirstUseOfAClone(t *testing.T) {
	long(t)
	root, err := filepath.Abs("..")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(filepath.Join(root, ".git")); err != nil {
		t.Skip("not a git checkout")
	}
	clone, bin := t.TempDir(), t.TempDir()
	succeed(t, clone, nil, "git", "clone", "--quiet", "file://"+root, ".")
	succeed(t, clone, append(os.Environ(), "GOBIN="+bin), "go", "install", "./cmd/tc")
	if err := os.RemoveAll(clone); err != nil {
		t.Fatal(err)
	}
	firstUse(t, filepath.Join(bin, "tc"))
}

func TestEachExampleStandsAlone(t *testing.T) {
	t.Parallel()
	for _, model := range glob(t, example("*")) {
		folder, name := t.TempDir(), filepath.Base(filepath.Dir(model))
		tc(t, "init", name, folder)
		args := []string{"check", folder}
		// Some read the config.json of a model that has to be downloaded.
		if tiny := filepath.Join("pretrained", "tiny-"+name); len(glob(t, tiny)) > 0 {
			args = append(args, "--set", "model="+tiny)
		}
		if name == "gpt2" { // the tiny one has few positions
			args = append(args, settings("context=96 tokens=8")...)
		}
		tc(t, args...)
	}
}
