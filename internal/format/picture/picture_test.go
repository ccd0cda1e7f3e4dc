package picture

import (
	"bytes"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func samples(t testing.TB) []string {
	paths, _ := filepath.Glob("testdata/*.[jpw]??*")
	if len(paths) != 15 {
		t.Fatalf("found %v", paths)
	}
	return paths
}

func TestEveryFormGivesTheUprightColours(t *testing.T) {
	const height, width, lossy = 8, 16, 6
	quarters := [4][3]int{{200, 30, 30}, {30, 200, 30}, {0, 0, 0}, {255, 255, 255}}
	for _, path := range samples(t) {
		out := make([]byte, 3*height*width)
		if err := Read(out, path, height, width); err != nil {
			t.Fatal(err)
		}
		for i, want := range quarters {
			y, x := 1+i/2*5, 3+i%2*9
			for channel, v := range want {
				if got := int(out[(channel*height+y)*width+x]); got < v-lossy || got > v+lossy {
					t.Errorf("%s: channel %d of quarter %d is %d, want %d", path, channel, i, got, v)
				}
			}
		}
	}
}

func encoded(t *testing.T, m image.Image) []byte {
	var file bytes.Buffer
	if err := png.Encode(&file, m); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

// The values are those of Pillow's ImageOps.fit with its bilinear filter.
func TestResizingTakesTheMiddle(t *testing.T) {
	for _, c := range []struct {
		height, width int
		row, want     []byte
	}{
		{1, 2, []byte{0, 10, 20, 30, 40, 250}, []byte{20, 30}},
		{2, 2, []byte{0, 80, 160, 240, 0, 80}, []byte{120, 120}},
		{1, 4, []byte{0, 200}, []byte{0, 50, 150, 200}},
	} {
		grey := image.NewGray(image.Rect(0, 0, len(c.row), c.height))
		grey.Pix = bytes.Repeat(c.row, c.height)
		out := make([]byte, 3*c.width)
		err := decode(out, bytes.NewReader(encoded(t, grey)), 1, c.width)
		if err != nil || !slices.Equal(out, bytes.Repeat(c.want, 3)) {
			t.Errorf("%v gives %v (%v), want %v in each channel", c.row, out, err, c.want)
		}
	}
}

func TestABrokenImageIsNamed(t *testing.T) {
	whole := encoded(t, image.NewGray(image.Rect(0, 0, 9, 9)))
	for content, want := range map[string]string{
		"<html>": "not JPEG, PNG or WebP", "": "not JPEG", string(whole[:50]): "png: ",
		"\xff\xd8\xff\xc0\x00\x0b\x08\xff\xff\xff\xff\x01\x01\x11\x00\xff\xda\x00\x08": "65535 by 65535",
	} {
		path := filepath.Join(t.TempDir(), "a.png")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		err := Read(make([]byte, 3), path, 1, 1)
		if err == nil || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, path := range samples(f) {
		content, _ := os.ReadFile(path)
		f.Add(content, uint8(5), uint8(90))
	}
	f.Fuzz(func(t *testing.T, content []byte, rows, columns uint8) {
		if pixels, _, _ := readHeader(bytes.NewReader(content)); pixels > 1<<20 {
			t.Skip("too slow")
		}
		height, width := int(rows)+1, int(columns)+1
		_ = decode(make([]byte, 3*height*width), bytes.NewReader(content), height, width) // it must not panic
	})
}
