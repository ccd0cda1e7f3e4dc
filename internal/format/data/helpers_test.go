package data

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/htmlindex"

	"tc/internal/ir/graph"
	"tc/internal/ir/tensor"
	"tc/internal/program"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func write(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func field(name string, dtype tensor.DType, shape ...int) graph.Field {
	return graph.Field{Name: name, Type: tensor.Type{DType: dtype, Shape: shape}}
}

func buffersFor(fields []graph.Field) (buffers [][]byte) {
	for _, f := range fields {
		buffers = append(buffers, make([]byte, f.Bytes()))
	}
	return buffers
}

// readBatches returns each field's elements over batches from to to-1.
func readBatches(s Source, fields []graph.Field, from, to int) ([][]float64, error) {
	buffers, values := buffersFor(fields), make([][]float64, len(fields))
	for k := from; k < to; k++ {
		rows, err := s.Fill(k, buffers)
		if err != nil {
			return nil, err
		}
		for i, f := range fields {
			for j := range rows * f.Shape[1:].Elements() {
				values[i] = append(values[i], tensor.Tensor{Type: f.Type, Data: buffers[i]}.At(j))
			}
		}
	}
	return values, nil
}

// readPass returns each field's elements over one pass.
func readPass(spec program.Source, options Options, fields ...graph.Field) ([][]float64, error) {
	s, err := Open(&spec, fields, options)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	return readBatches(s, fields, 0, s.Batches())
}

func open(t testing.TB, spec program.Source, options Options, fields ...graph.Field) Source {
	t.Helper()
	s, err := Open(&spec, fields, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func equal(t *testing.T, name string, got, want any, err error) {
	t.Helper()
	if err != nil {
		t.Errorf("%s: %v", name, err)
	} else if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", name, diff)
	}
}

func refused(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one with %q", err, want)
	}
}

func encode(encoding, text string) string {
	return must(must(htmlindex.Get(encoding)).NewEncoder().String(text))
}

func pack(order binary.ByteOrder, elements any) string {
	return string(must(binary.Append(nil, order, elements)))
}

func npy(descr, fortran, shape, elements string) string {
	header := fmt.Sprintf("{'descr': '%s', 'fortran_order': %s, 'shape': (%s), }\n", descr, fortran, shape)
	return npyMagic + "\x01\x00" + pack(le, uint16(len(header))) + header + elements
}

func npz(method uint16, members map[string]string) string {
	var b bytes.Buffer
	w := zip.NewWriter(&b)
	for name, content := range members {
		must(must(w.CreateHeader(&zip.FileHeader{Name: name, Method: method})).Write([]byte(content)))
	}
	must(0, w.Close())
	return b.String()
}

func gzipped(content string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	must(w.Write([]byte(content)))
	must(0, w.Close())
	return b.String()
}

func counting[T int32 | uint16 | float64](n int) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = T(i)
	}
	return values
}
