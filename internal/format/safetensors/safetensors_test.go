package safetensors

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"tc/internal/ir/tensor"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func save(dir, name, content string) string {
	path := filepath.Join(dir, name)
	return must(path, os.WriteFile(path, []byte(content), 0o600))
}

func pack(elements any) string { return string(must(binary.Append(nil, le, elements))) }

func file(header, data string) string { return pack(uint64(len(header))) + header + data }

func vector(name string, dtype DType, data string) string {
	const header = `{%q:{"dtype":%q,"shape":[%d],"data_offsets":[0,%d]}}`
	return file(fmt.Sprintf(header, name, dtype, len(data)/dtype.Size(), len(data)), data)
}

func readAll(path string, as tensor.DType) (values []float64, err error) {
	f, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	for _, e := range f.Entries {
		t, err := f.Lookup(e.Name).Read(as)
		if err != nil {
			return nil, err
		}
		for i := range t.Shape.Elements() {
			values = append(values, t.At(i))
		}
	}
	return values, nil
}

func refused(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one with %q", err, want)
	}
}

func TestWrite(t *testing.T) {
	maskType := tensor.Type{DType: tensor.Bool, Shape: tensor.Shape{1, 3}}
	mask := InMemory("a", tensor.Tensor{Type: maskType, Data: []byte{1, 0, 1}})
	scalar := InMemory("b", tensor.Tensor{Type: tensor.Type{DType: tensor.F32}, Data: []byte(pack(float32(2.5)))})
	want := file(`{"__metadata__":{"format":"pt"},"a":{"dtype":"BOOL","shape":[1,3],"data_offsets":[4,7]},`+
		`"b":{"dtype":"F32","shape":[],"data_offsets":[0,4]}}    `, pack(float32(2.5))+"\x01\x00\x01")
	for _, items := range [][]Item{{mask, scalar}, {scalar, mask}} {
		var got strings.Builder
		if err := Write(&got, items, map[string]string{"format": "pt"}); err != nil || got.String() != want {
			t.Errorf("got %q, %v\nwant %q", got.String(), err, want)
		}
	}
	path := save(t.TempDir(), "f", want)
	if got := must(readAll(path, tensor.F32)); !slices.Equal(got, []float64{1, 0, 1, 2.5}) {
		t.Errorf("read back %v", got)
	}
	f := must(Open(path))
	defer f.Close()
	if f.Metadata["format"] != "pt" || f.Lookup("c") != nil {
		t.Errorf("the metadata is %v, and c is %v", f.Metadata, f.Lookup("c"))
	}
	refused(t, Write(io.Discard, []Item{mask, mask}, nil), `"a" is taken`)
	mask.Shape = tensor.Shape{4}
	refused(t, Write(io.Discard, []Item{mask}, nil), "but 3 were written")
}

func TestConversions(t *testing.T) {
	for _, c := range []struct {
		from   DType
		stored any
		to     tensor.DType
		want   []float64
	}{
		{
			F16, []uint16{0x3c00, 0xc100, 0x7bff, 0x0001, 0x83ff, 0xfc00},
			tensor.F32, []float64{1, -2.5, 65504, 0x1p-24, -1023 * 0x1p-24, math.Inf(-1)},
		},
		{BF16, []uint16{0x3f80, 0xc020}, tensor.F32, []float64{1, -2.5}},
		{F64, []float64{0.1}, tensor.F32, []float64{float64(float32(0.1))}},
		{F32, []float32{1 + 0x1p-8, 1 + 0x3p-8}, tensor.BF16, []float64{1, 1 + 0x1p-6}},
		{I64, []int64{-1 << 31, 7}, tensor.I32, []float64{-1 << 31, 7}},
		{I8, []int8{-3}, tensor.F32, []float64{-3}},
		{Bool, []byte{0, 255}, tensor.Bool, []float64{0, 1}},
	} {
		got, err := readAll(save(t.TempDir(), "f", vector("w", c.from, pack(c.stored))), c.to)
		if err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%s as %s: got %v, %v; want %v", c.from, c.to, got, err, c.want)
		}
	}
}

func TestCopyToStreams(t *testing.T) {
	values := make([]int64, 2<<20+5)
	want := make([]int32, len(values))
	for i := range values {
		values[i], want[i] = int64(i), int32(i)
	}
	f := must(Open(save(t.TempDir(), "f", vector("w", I64, pack(values)))))
	defer f.Close()
	got := bytes.NewBuffer(make([]byte, 0, 4*len(values)))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	must(0, f.Entries[0].CopyTo(got, tensor.I32))
	runtime.ReadMemStats(&after)
	allocated := after.TotalAlloc - before.TotalAlloc
	if allocated > 2*pieceBytes || !slices.Equal(tensor.As[int32](got.Bytes()), want) {
		t.Errorf("the values are wrong, or %d bytes are too many to allocate", allocated)
	}
}

func TestShards(t *testing.T) {
	dir := t.TempDir()
	save(dir, "1", vector("b", U8, "\x02"))
	save(dir, "2", vector("a", U8, "\x01"))
	read := func(shards string) ([]float64, error) {
		save(dir, "model.safetensors.index.json", `{"metadata": {"total_size": 2}, "weight_map": {`+shards+`}}`)
		return readAll(dir, tensor.F32)
	}
	if got := must(read(`"a": "2", "b": "1"`)); !slices.Equal(got, []float64{1, 2}) {
		t.Errorf("got %v", got)
	}
	for shards, want := range map[string]string{
		`"a": "1"`:    `"a" should be in 1`,
		`"a": "../1"`: "outside the index's folder",
		``:            "no weight_map",
	} {
		_, err := read(shards)
		refused(t, err, want)
	}
}

const oneByte = `{"dtype":"U8","shape":[1],"data_offsets":[0,1]}`

// noted is a file with one block of nf4.
func noted(note string) string {
	const header = `{"__metadata__":{"tc.stored.w":%q},"w":{"dtype":"U8","shape":[1,36],"data_offsets":[0,36]}}`
	return file(fmt.Sprintf(header, note), strings.Repeat("\x3f", 36))
}

func TestEveryFormatLoadsAsEveryOther(t *testing.T) {
	values := tensor.New(tensor.Type{DType: tensor.F32, Shape: tensor.Shape{7, pieceBytes/4/6 + 1}})
	for i := range values.Shape.Elements() {
		values.Set(i, math.Sin(float64(i)))
	}
	for _, from := range tensor.Formats {
		var written strings.Builder
		stored := values.To(from)
		must(0, Write(&written, []Item{InMemory("w", stored)}, nil))
		f := must(Open(save(t.TempDir(), "f", written.String())))
		for _, to := range tensor.Formats {
			if got := must(f.Lookup("w").Read(to)); !got.Equal(stored.To(to).Type) ||
				!bytes.Equal(got.Data, stored.To(to).Data) {
				t.Errorf("%v is not read as %v", from, to)
			}
		}
		must(0, f.Close())
	}
	_, err := readAll(save(t.TempDir(), "f", vector("w", F32, pack([]float32{1, float32(math.Inf(1))}))), tensor.NF4)
	refused(t, err, `element 1 of "w": +Inf cannot be held by nf4`)
}

// faults are damaged files, by a part of the error that each must give.
var faults = map[string]string{
	"not a safetensors file":       "",
	"Git LFS":                      "version https://git-lfs.github.com/spec/v1",
	"torch.save":                   "PK\x03\x04\x00\x00\x08\x08\x00\x00",
	"the limit is 16 MiB":          pack(uint64(1<<63)) + "{}",
	"its header alone needs 108":   pack(uint64(100)) + "{}",
	"the header is damaged":        file(`{"w":`+oneByte, "x"),
	"it ends 1 bytes before":       file(`{"w":`+oneByte+`}`, ""),
	"in the header twice":          file(`{"w":`+oneByte+`,"w":`+oneByte+`}`, "x"),
	"overlap":                      file(`{"v":`+oneByte+`,"w":`+oneByte+`}`, "x"),
	"takes 8 bytes, but":           file(`{"w":{"dtype":"F32","shape":[2],"data_offsets":[0,1]}}`, "x"),
	"more than 32 axes":            file(`{"w":{"shape":[`+strings.Repeat("1,", 32)+`1]}}`, ""),
	"F8_E4M3, which is not":        file(`{"w":{"dtype":"F8_E4M3","shape":[1],"data_offsets":[0,1]}}`, "x"),
	`element 1 of "w": 1e+300 can`: vector("w", F64, pack([]float64{0, 1e300})),

	`stored as "nf3"`:            noted(`{"format":"nf3","shape":[64]}`),
	"not the nf4[65] that":       noted(`{"format":"nf4","shape":[65]}`),
	`metadata of "w" is damaged`: noted(`{"format":4}`),
	"more than 2^48":             file(`{"w":{"dtype":"U8","shape":[4294967296,4294967296],"data_offsets":[0,0]}}`, ""),
}

func TestFaults(t *testing.T) {
	for want, content := range faults {
		path := save(t.TempDir(), "f", content)
		_, err := readAll(path, tensor.F32)
		refused(t, err, want)
		refused(t, err, path)
	}
}

func TestTooManyNames(t *testing.T) {
	var members strings.Builder
	for i := range maxNames {
		fmt.Fprintf(&members, `"%d":"",`, i)
	}
	_, err := Open(save(t.TempDir(), "f", file(`{"__metadata__":{`+members.String()+`"":""}}`, "")))
	refused(t, err, "limit of 131072 names")
}

func FuzzOpen(f *testing.F) {
	for _, content := range faults {
		f.Add([]byte(content), false)
	}
	f.Add([]byte(noted(`{"format":"nf4","shape":[2,32]}`)), false)
	f.Add([]byte(vector("w", F16, "abcd")), false)
	f.Add([]byte(`{"weight_map": {"w": "shard"}}`), true)
	dir := f.TempDir()
	save(dir, "shard", vector("w", U8, "a"))
	f.Fuzz(func(t *testing.T, content []byte, isIndex bool) {
		path := save(dir, map[bool]string{false: "f", true: "f.json"}[isIndex], string(content))
		if values, err := readAll(path, tensor.F32); err == nil && len(values) > 2*len(content) {
			t.Errorf("%d values came out of %d bytes", len(values), len(content))
		}
	})
}
