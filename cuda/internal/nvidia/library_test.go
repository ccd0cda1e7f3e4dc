package nvidia

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestLibrariesAreLookedForInOrder(t *testing.T) {
	root := t.TempDir()
	var want []string
	for _, place := range [][2]string{
		{"LD_LIBRARY_PATH", ""},
		{"CUDA_HOME", "lib64"},
		{"VIRTUAL_ENV", "lib/python3.13/site-packages/nvidia/cuda_nvrtc/lib"},
		{"CONDA_PREFIX", "targets/x86_64-linux/lib"},
	} {
		t.Setenv(place[0], filepath.Join(root, place[0]))
		want = append(want, filepath.Join(root, place[0], place[1]))
		if err := os.MkdirAll(want[len(want)-1], 0o777); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("CUDA_PATH", "")
	if got := folders(); len(got) < len(want) || !slices.Equal(got[:len(want)], want) {
		t.Errorf("got %v, want first %v", got, want)
	}
}

func TestAMissingLibraryIsExplained(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("LD_LIBRARY_PATH", folder)
	absent := library{"Absent", "libtcabsent", "absent", "nvidia-absent"}
	expect := func(driver Version, parts ...string) {
		t.Helper()
		_, err := absent.open(driver, &struct{}{})
		for _, part := range parts {
			if err == nil || !strings.Contains(err.Error(), part) {
				t.Errorf("got %v, want %q", err, part)
			}
		}
	}
	expect(12040, "Absent (libtcabsent.so.12) was not found", "pip install nvidia-absent-cu12", "looked in "+folder)
	expect(13000, "pip install 'nvidia-absent==13.*'", "cuda-version=13")

	if err := os.WriteFile(filepath.Join(folder, "libtcabsent.so.13"), nil, 0o666); err != nil {
		t.Fatal(err)
	}
	expect(12040, "supports CUDA 12.4, which is too old for "+folder+"/libtcabsent.so.13", "update the driver")
	expect(13000, "cannot load Absent")
}
