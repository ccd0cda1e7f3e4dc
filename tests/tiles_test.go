package tests

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func faultFile(name string) string { return filepath.Join("faults", name+".tl") }

func TestNoLargeTensorNeedsToBeWhole(t *testing.T) {
	slow(t)
	for file, most := range map[string]int{
		workload("simclr"): 250, faultFile("shifted_logits"): 250, faultFile("position_bias"): 150,
	} {
		t.Run(filepath.Base(file), func(t *testing.T) {
			t.Parallel()
			if p := planOf(t, file, "--budget", "min"); p.Arena > most*mib {
				t.Errorf("the least arena is %d, want at most %d MiB", p.Arena, most)
			}
		})
	}
}

// At this size the embeddings are large too, and the product of scores reads them both by rows and whole.
func TestATenTimesLargerBatchKeepsItsScoresInTiles(t *testing.T) {
	long(t)
	if p := planOf(t, workload("simclr"), "--set", "batch=40960", "--budget", "min"); p.Arena > 2000*mib {
		t.Errorf("the least arena is %d", p.Arena)
	}
}

func TestEverySpellingOfAWideLossIsTiled(t *testing.T) {
	slow(t)
	t.Parallel()
	file := faultFile("wide_losses")
	spellings := regexp.MustCompile(`spelling == "(\w+)"`).FindAllStringSubmatch(string(read(t, file)), -1)
	if len(spellings) < 15 {
		t.Fatalf("found only %v", spellings)
	}
	for _, flags := range []string{"", "--target cuda --arch sm_90 --precision bf16 --set batch=16 --set length=1024"} {
		usual := planOf(t, file, strings.Fields(flags)...).Arena
		if p := planOf(t, file, strings.Fields(flags+" --set biased=true")...); p.Arena > usual*105/100 {
			t.Errorf("%s takes %d bytes with a bias, and %d without", flags, p.Arena, usual)
		}
		for _, spelling := range spellings {
			if p := planOf(t, file, strings.Fields(flags+" --set spelling="+spelling[1])...); p.Arena > usual*13/10 {
				t.Errorf("%s %s takes %d bytes, and cross_entropy %d", spelling[1], flags, p.Arena, usual)
			}
		}
	}
}

func TestALongContextFitsOneGPU(t *testing.T) {
	long(t)
	flags := "--target cuda --arch sm_90 --precision bf16 --set batch=1 --set context=100000 --budget 72GiB"
	if p := planOf(t, workload("llama"), strings.Fields(flags)...); p.Arena > 72<<30 {
		t.Errorf("an arena of %d", p.Arena)
	}
}
