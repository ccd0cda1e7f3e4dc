package data

import (
	"archive/zip"
	"os"
	"runtime"
	"strings"
	"testing"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/internal/program"
)

// fuzz checks that any file is either read or refused by name, in little memory.
func fuzz(f *testing.F, name string, spec program.Source, fields []graph.Field, seeds ...string) {
	for _, seed := range seeds {
		f.Add([]byte(seed), false)
	}
	spec.Path, spec.Shuffle = write(f, name, ""), true
	f.Fuzz(func(t *testing.T, content []byte, training bool) {
		must(0, os.WriteFile(spec.Path, content, 0o600))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		s, err := Open(&spec, fields, Options{Training: training})
		if err == nil {
			defer s.Close()
			s.Where(0, 0)
			_, err = readBatches(s, fields, max(s.Batches()-2, 0), s.Batches()+1)
		}
		if err != nil && !strings.Contains(err.Error(), name) {
			t.Errorf("the error does not name the file: %v", err)
		}
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 32<<20+1000*uint64(len(content)) {
			t.Errorf("%d bytes were allocated for a file of %d", allocated, len(content))
		}
	})
}

var (
	pairs    = []graph.Field{field("x", tensor.I32, 2, 2)}
	npySeeds = []string{npy("|u1", "False", "2, 2", "abcd"),
		npy(">f2", "True", "2, 1, 2", "\x3c\x00\x00\x00\x40\x00\x00\x00")}
	csvSeeds = []string{"a,b,y\n1,2,0\n3,4.5,1\n", "Title\r\n\r\n;a;b;Y\r\n0;1,5;\"1.000\";cat\r\n1;2;3;dog",
		"# 1 2\n1 2 0\n3 4 1"}
)

func FuzzCSV(f *testing.F) {
	fuzz(f, "t.csv", program.Source{Format: program.CSV, Target: "y"}, tableFields, csvSeeds...)
}

func FuzzCSVByPosition(f *testing.F) {
	fuzz(f, "t.csv", program.Source{Format: program.CSV, Target: "2", ByNumber: true}, tableFields, csvSeeds...)
}

func FuzzNPY(f *testing.F) { fuzz(f, "x.npy", arraysAt(""), pairs, npySeeds...) }

func FuzzNPZ(f *testing.F) {
	fuzz(f, "d.npz", arraysAt(""), pairs,
		npz(zip.Store, map[string]string{"x.npy": npySeeds[0]}),
		npz(zip.Deflate, map[string]string{"x.npy": npySeeds[1]}))
}

func FuzzIDX(f *testing.F) {
	fuzz(f, "images", program.Source{Format: program.IDX}, pairs, idxImages, gzipped(idxImages))
}

func FuzzTokens(f *testing.F) {
	fuzz(f, "t.bin", program.Source{Format: program.Tokens}, pairs, "aabbccddee", llmc(20240520, 1, 3)+"aabbcc",
		npy("|u1", "False", "3,", "abc"))
}

func FuzzText(f *testing.F) {
	fuzz(f, "t.txt", program.Source{Format: program.PlainText}, pairs, "plain text", "caf\xe9 au lait\r\n",
		"\xff\xfea\x00b\x00c\x00")
}
