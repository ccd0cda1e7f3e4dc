// Package picture reads a JPEG, PNG or WebP file as a model's input: upright, in RGB, and of one size.
package picture

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	_ "image/jpeg" // each registers its format
	_ "image/png"
	"io"
	"io/fs"
	"os"
	"strconv"

	"github.com/bep/imagemeta"
	"golang.org/x/image/riff"
	_ "golang.org/x/image/webp"
	"golang.org/x/sync/semaphore"
)

const (
	// maxPixels limits one image, which is decoded whole.
	maxPixels = 1 << 27
	// pixelsAtOnce limits the images that are being decoded, taken together. A larger one is decoded by itself.
	pixelsAtOnce = 1 << 22
)

// PhotoBytes is the most that decoding takes for images of 12 megapixels. A progressive JPEG holds five bytes for
// each of a pixel's three samples, and garbage may add a fifth.
const PhotoBytes = 18 * 12 << 20

var decoding = semaphore.NewWeighted(pixelsAtOnce)

// Check reads only a file's header.
func Check(path string) error {
	return withFile(path, func(file io.ReadSeeker) error {
		_, _, err := readHeader(file)
		return err
	})
}

// Read fills out, which is [3, height, width], with the largest middle part of an image that has that shape.
// It is safe for concurrent use.
func Read(out []byte, path string, height, width int) error {
	return withFile(path, func(file io.ReadSeeker) error { return decode(out, file, height, width) })
}

func withFile(path string, use func(io.ReadSeeker) error) (err error) {
	defer func() {
		if fault := recover(); fault != nil { // a decoder's, on a damaged file
			err = fmt.Errorf("%v", fault)
		}
		if failed, ok := errors.AsType[*fs.PathError](err); ok {
			err = failed.Err
		}
		if err != nil {
			err = fmt.Errorf("cannot read the image %s: %w", path, err)
		}
	}()
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return errors.New("it is a pipe or a device")
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return use(file)
}

func readHeader(file io.Reader) (pixels int64, format string, err error) {
	config, format, err := image.DecodeConfig(bufio.NewReader(file))
	pixels = int64(config.Width) * int64(config.Height)
	switch {
	case errors.Is(err, image.ErrFormat):
		err = errors.New("it is not JPEG, PNG or WebP, whatever its name")
	case err == nil && (pixels == 0 || pixels > maxPixels):
		err = fmt.Errorf("it is %d by %d, and must have from 1 to %d pixels", config.Width, config.Height, maxPixels)
	}
	return pixels, format, err
}

func decode(out []byte, file io.ReadSeeker, height, width int) error {
	pixels, format, err := readHeader(file)
	if err != nil {
		return err
	}
	turn := orientationOf(file, format)
	share := min(pixels, pixelsAtOnce)
	if err := decoding.Acquire(context.Background(), share); err != nil {
		return err
	}
	defer decoding.Release(share)
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	stored, _, err := image.Decode(bufio.NewReader(file))
	if err != nil {
		return err
	}
	resize(out, newRowReader(stored, format == "webp"), turn.layout(height, width))
	return nil
}

// An orientation is EXIF's number, from 1 to 8, for how the stored image is turned and mirrored.
type orientation int

const upright orientation = 1

var metadataFormats = map[string]imagemeta.ImageFormat{
	"jpeg": imagemeta.JPEG, "png": imagemeta.PNG, "webp": imagemeta.TIFF,
}

// orientationOf takes an image with damaged metadata for upright, as viewers do.
func orientationOf(file io.ReadSeeker, format string) orientation {
	found := upright
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return found
	}
	if format == "webp" {
		file = bytes.NewReader(exifOfWebP(file))
	}
	_, _ = imagemeta.Decode(imagemeta.Options{
		R: file, ImageFormat: metadataFormats[format], Sources: imagemeta.EXIF,
		ShouldHandleTag: func(tag imagemeta.TagInfo) bool {
			return tag.Tag == "Orientation" && tag.Namespace == "IFD0"
		},
		HandleTag: func(tag imagemeta.TagInfo) error {
			// Writers differ in the type that they give the number.
			if number, _ := strconv.Atoi(fmt.Sprint(tag.Value)); number >= 1 && number <= 8 {
				found = orientation(number)
			}
			return imagemeta.ErrStopWalking
		},
	})
	return found
}

// exifOfWebP returns the metadata, which is a TIFF file. Some writers put JPEG's marker before that.
func exifOfWebP(file io.Reader) []byte {
	const limit = 1 << 20
	_, chunks, err := riff.NewReader(bufio.NewReader(file))
	for err == nil {
		var id riff.FourCC
		var chunk io.Reader
		if id, _, chunk, err = chunks.Next(); string(id[:]) == "EXIF" && err == nil {
			content, _ := io.ReadAll(io.LimitReader(chunk, limit)) // what was read may be enough
			return bytes.TrimPrefix(content, []byte("Exif\x00\x00"))
		}
	}
	return nil
}

// A layout says where in a channel of the output each pixel of the resized image goes, before that is turned.
type layout struct {
	rows, columns       int
	first, down, across int
}

func (o orientation) layout(height, width int) layout {
	l := layout{rows: height, columns: width, down: width, across: 1}
	if o >= 5 { // the stored rows are columns
		l = layout{rows: width, columns: height, down: 1, across: width}
	}
	if o == 2 || o == 3 || o == 7 || o == 8 { // each stored row runs backwards
		l.first, l.across = l.first+(l.columns-1)*l.across, -l.across
	}
	if o == 3 || o == 4 || o == 6 || o == 7 { // the last stored row comes first
		l.first, l.down = l.first+(l.rows-1)*l.down, -l.down
	}
	return l
}
