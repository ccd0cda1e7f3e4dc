package cuda_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const model = "../conformance/05_running_sum/model.tl"

// A command is tc, with variables for its environment.
type command struct {
	*testing.T
	path        string
	environment []string
}

func (c command) with(variables ...string) command {
	c.environment = variables
	return c
}

// expect runs tc, and checks its exit code and that it says all of `parts`.
func (c command) expect(code int, arguments string, parts ...string) string {
	c.Helper()
	cmd := exec.Command(c.path, strings.Fields(arguments)...)
	cmd.Env = slices.Concat(os.Environ(), []string{"STANDIN_ARCH=80", "STANDIN_REFUSE="}, c.environment)
	output, _ := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != code {
		c.Fatalf("tc %s exits with %d:\n%s", arguments, cmd.ProcessState.ExitCode(), output)
	}
	for _, part := range parts {
		if !strings.Contains(string(output), part) {
			c.Errorf("tc %s does not say %q:\n%s", arguments, part, output)
		}
	}
	return string(output)
}

func TestCommands(t *testing.T) {
	if os.Getenv("STANDIN") == "" {
		t.Skip("only the stand-in counts calls")
	}
	path := filepath.Join(t.TempDir(), "tc")
	if output, err := exec.Command("go", "build", "-o", path, "tc/cmd/tc").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	test := func(name string, body func(tc command, run, folder string)) {
		t.Run(name, func(t *testing.T) {
			folder := t.TempDir()
			body(command{T: t, path: path}, " --overwrite --out "+folder+"/out ", folder)
		})
	}

	test("one allocation, and one graph launch a step", func(tc command, run, folder string) {
		var plan struct {
			Arena int `json:"arena_bytes"`
		}
		must(0, json.Unmarshal([]byte(tc.expect(0, "plan --memory --json --target cuda "+model)), &plan))
		counts := func(steps int) (launches, uploads int) {
			file := fmt.Sprintf("%s/%d.log", folder, steps)
			tc.with("STANDIN_LOG="+file).expect(0, fmt.Sprint("run --steps ", steps, run, model),
				"on cuda", "context and any other process 300", "nvidia-smi")
			log := string(must(os.ReadFile(file)))
			allocatesArena := strings.Contains(log, fmt.Sprintf("allocation %d\n", plan.Arena))
			if strings.Count(log, "allocation") != 1 || !allocatesArena || strings.Contains(log, "kernel_launch") {
				tc.Errorf("with an arena of %d:\n%s", plan.Arena, log)
			}
			return strings.Count(log, "graph_launch"), strings.Count(log, "pinned_upload")
		}
		launches, uploads := counts(3)
		if moreLaunches, moreUploads := counts(13); moreLaunches != launches+10 || moreUploads != uploads+10 {
			tc.Errorf("10 steps take %d graph launches and %d uploads", moreLaunches-launches, moreUploads-uploads)
		}
	})

	test("looking ahead needs no GPU", func(tc command, run, folder string) {
		tcx := folder + "/model.tcx"
		tc.expect(0, "compile --target cuda --arch sm_90 --emit "+folder+" -o "+tcx+" "+model)
		if sources, _ := filepath.Glob(folder + "/k*.cu"); len(sources) == 0 {
			tc.Error("--emit wrote no .cu file")
		}
		tc.expect(1, "run "+tcx+run, "compiled for sm_90", "--arch sm_80")
		// With no cache and no g++ for the stand-in's NVRTC, only the file's own cubins can run.
		tc.with("STANDIN_ARCH=90", "TC_CACHE="+folder+"/cache", "PATH=").expect(0, "run "+tcx+run, "on cuda")
		tc.with("STANDIN_ARCH=90").expect(0, "run --arch sm_80 "+model+run)
	})

	test("devices", func(tc command, run, folder string) {
		tc.with("STANDIN_DEVICES=2").expect(0, "run --device 1 "+model+run, "on Stand-in 1")
		tc.expect(1, "run --device 1 "+model+run, "there is no GPU 1", "GPU 0 (Stand-in 0, sm_80)")
		tc.expect(2, "run --device 0 --target cpu "+model+run, "are for --target cuda")
		tc.expect(2, "run --arch 90 "+model+run, "such as sm_80")
		tc.expect(1, "compile --arch sm_110 -o "+folder+"/x.tcx "+model, "does not compile for sm_110")
		tc.expect(0, "doctor", "supports CUDA 12.9", "GiB free of 16", "tc run uses --target cuda")
	})

	test("memory", func(tc command, run, _ string) {
		tc = tc.with(fmt.Sprint("STANDIN_MEMORY=", 302<<20))
		tc.expect(1, "run "+model+run, "is free")
		tc.expect(1, "run --budget 1GiB "+model+run, "out of memory", "2.0", "MiB free of 302")
	})

	test("products that cuBLAS refuses", func(tc command, run, folder string) {
		const warning = "cuBLAS has no algorithm for"
		weights := func(refuse, flags string) string {
			said := tc.with("STANDIN_REFUSE="+refuse).expect(0, "run "+model+run+flags)
			if strings.Contains(said, warning) != (refuse == "all") {
				tc.Errorf("with STANDIN_REFUSE=%s:\n%s", refuse, said)
			}
			return string(must(os.ReadFile(folder + "/out/weights.safetensors")))
		}
		if weights("", "") != weights("picky", "") {
			tc.Error("a product that needs weaker preferences did not stay with cuBLAS")
		}
		if weights("all", "") != weights("all", "--budget min") {
			tc.Error("a budget changes the result of the generated products")
		}
	})

	test("the libraries start before free memory is measured", func(tc command, run, _ string) {
		// The stand-in's context takes 300 MiB, and tc leaves 256 more.
		tc = tc.with(fmt.Sprint("STANDIN_MEMORY=", (300+500+256+2)<<20), fmt.Sprint("STANDIN_LIBRARY_MEMORY=", 500<<20))
		tc.expect(1, "run "+model+run, "only 2.00 MiB is free")
	})

	test("drivers that do not work", func(tc command, run, _ string) {
		if !strings.Contains(tc.expect(0, "doctor"), "through purego") {
			tc.Skip("gorgonia.org/cu ends the process where there is no GPU")
		}
		tc.with("STANDIN_DRIVER=11080").expect(1, "run --target cuda "+model+run, "supports CUDA 11.8", "525 or later")
		tc.with("STANDIN_DEVICES=0").expect(1, "run --target cuda "+model+run, "finds no GPU")
		tc.with("STANDIN_DEVICES=0").expect(0, "plan --memory --target cuda "+model)
		tc.with("STANDIN_DEVICES=0").expect(0, "doctor", "missing  driver", "tc run uses --target cpu")
	})
}
