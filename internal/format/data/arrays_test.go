package data

import (
	"archive/zip"
	"encoding/binary"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tc/internal/format/safetensors"
	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/internal/program"
)

var be = binary.BigEndian

func arraysAt(path string) program.Source { return program.Source{Format: program.Arrays, Path: path} }

func TestArraysAsPeopleSaveThem(t *testing.T) {
	x, want := field("x", tensor.F32, 2, 2), [][]float64{counting[float64](6)}
	for name, content := range map[string]string{
		"float32":    npy("<f4", "False", "3, 2", pack(le, []float32{0, 1, 2, 3, 4, 5})),
		"float64":    npy("<f8", "False", "3, 2", pack(le, want[0])),
		"float16":    npy("<f2", "False", "3, 2", pack(le, []uint16{0, 0x3c00, 0x4000, 0x4200, 0x4400, 0x4500})),
		"int64":      npy("<i8", "False", "3L, 2L", pack(le, []int64{0, 1, 2, 3, 4, 5})),
		"bytes":      npy("|u1", "False", "3, 1, 2", "\x00\x01\x02\x03\x04\x05"),
		"big-endian": npy(">f4", "False", "3, 2", pack(be, []float32{0, 1, 2, 3, 4, 5})),
		"Fortran":    npy(">f8", "True", "3, 2", pack(be, []float64{0, 2, 4, 1, 3, 5})),
	} {
		members := map[string]string{"x.npy": content, "names.npy": npy("|O", "False", "1,", "")}
		for _, path := range []string{
			filepath.Dir(write(t, "x.npy", content)),
			write(t, "x.npy", content),
			write(t, "stored.npz", npz(zip.Store, members)),
			write(t, "compressed.npz", npz(zip.Deflate, members)),
		} {
			got, err := readPass(arraysAt(path), Options{}, x)
			equal(t, name+" in "+path, got, want, err)
		}
	}
	var file strings.Builder
	stored := tensor.Tensor{Type: field("", tensor.I32, 3, 2).Type, Data: []byte(pack(le, counting[int32](6)))}
	must(0, safetensors.Write(&file, []safetensors.Item{safetensors.InMemory("x", stored)}, nil))
	got, err := readPass(arraysAt(write(t, "d.safetensors", file.String())), Options{}, x)
	equal(t, "safetensors", got, want, err)
}

// The arrays here are too large to be kept in memory, or to be transposed in one block.
func TestLargeArrays(t *testing.T) {
	const rows = 1200
	values, fortran := counting[float64](rows*30*31), make([]float64, rows*30*31)
	for i, v := range values {
		fortran[i/930+i/31%30*rows+i%31*30*rows] = v
	}
	plain := npy("<f8", "False", "1200, 30, 31", pack(le, values))
	for _, path := range []string{
		write(t, "x.npy", plain),
		write(t, "x.npy", npy("<f8", "True", "1200, 30, 31", pack(le, fortran))),
		write(t, "stored.npz", npz(zip.Store, map[string]string{"x.npy": plain})),
	} {
		fields := []graph.Field{field("x", tensor.I32, 64, 930)}
		s, buffers := open(t, arraysAt(path), Options{}, fields...), buffersFor(fields)
		if got := must(readBatches(s, fields, 0, s.Batches())); !slices.Equal(got[0], values) {
			t.Errorf("%s is misread", path)
		}
		equal(t, "allocations", testing.AllocsPerRun(3, func() { must(s.Fill(3, buffers)) }), 0.0, nil)
	}
}

func TestArrayFaults(t *testing.T) {
	y := npy("<i8", "False", "2,", pack(le, []int64{0, 1}))
	for want, x := range map[string]string{
		"x, row 1, column 4: 0.5 cannot be held by i32": npy("<f4", "False", "2, 6",
			pack(le, []float32{10: 0.5, 11: 0})),
		"x, row 0, column 0: NaN cannot be held": npy("<f8", "False", "2, 6",
			pack(le, []float64{math.NaN(), 11: 0})),
		"4294967296 is outside the range of i32":           npy("<i8", "False", "2, 6", pack(le, []int64{11: 1 << 32})),
		"has the shape [2, 3, 2], but input x is i32[2, 2": npy("|u1", "False", "2, 3, 2", pack(le, [12]byte{})),
		"array y has 2 rows, but":                          npy("|u1", "False", "3, 6", pack(le, [18]byte{})),
		"cut short":                                        npy("|u1", "False", "1000000000000, 6", "abc"),
		"more data":                                        npy("|u1", "False", "2, 6", pack(le, [13]byte{})),
		"more than 2^48":                                   npy("|u1", "False", "4294967296, 4294967296", ""),
		"holds Python objects":                             npy("|O", "False", "2, 6", ""),
		"the limit is 65536":                               npyMagic + "\x02\x00\xff\xff\xff\xff",
		"not in NumPy's":                                   "text",
	} {
		path := write(t, "d.npz", npz(zip.Deflate, map[string]string{"x.npy": x, "y.npy": y}))
		_, err := readPass(arraysAt(path), Options{}, field("x", tensor.I32, 2, 2, 3), field("y", tensor.I32, 2))
		refused(t, err, want)
	}
	_, err := readPass(arraysAt(write(t, "y.npy", y)), Options{}, field("x", tensor.I32, 2))
	refused(t, err, `has no array for input x; it has "y"`)

	flipped := strings.Replace(npz(zip.Store, map[string]string{"x.npy": npy("|u1", "False", "3,", "abc")}), "abc",
		"abd", 1)
	_, err = readPass(arraysAt(write(t, "d.npz", flipped)), Options{}, field("x", tensor.I32, 2))
	refused(t, err, "checksum")
}

const idxImages = "\x00\x00\x08\x03\x00\x00\x00\x02\x00\x00\x00\x01\x00\x00\x00\x02\x01\x02\x03\xff"

func TestIDX(t *testing.T) {
	const labels = "\x00\x00\x0b\x01\x00\x00\x00\x02\x00\x07\x01\x00"
	fields := []graph.Field{field("y", tensor.I32, 2), field("x", tensor.F32, 2, 1, 1, 2)}
	spec := program.Source{Format: program.IDX, Path: write(t, "images.gz", gzipped(idxImages)),
		Labels: write(t, "labels", labels)}
	got, err := readPass(spec, Options{}, fields...)
	equal(t, "idx", got, [][]float64{{7, 256}, {1, 2, 3, 255}}, err)

	spec.Path, spec.Labels = spec.Labels, spec.Path
	_, err = readPass(spec, Options{}, fields...)
	refused(t, err, "images.gz has the shape [2, 1, 2], but input y is i32[2]")
}
