package picture

// The resizing in x/image/draw holds 32 bytes for each pixel of an intermediate image, and knows nothing of WebP's
// colours. This goes through the image a row at a time, and holds only the result.

import (
	"image"
	"image/draw"
	"math"
)

// A rowReader converts one row of an image at a time to RGBA, on white where it is transparent.
type rowReader struct {
	image image.Image
	row   *image.RGBA
}

func newRowReader(stored image.Image, isWebP bool) *rowReader {
	r := &rowReader{image: stored, row: image.NewRGBA(image.Rect(0, 0, stored.Bounds().Dx(), 1))}
	switch m := stored.(type) {
	case *image.YCbCr:
		if isWebP {
			toFullRange(m)
		}
	case *image.NYCbCrA:
		toFullRange(&m.YCbCr)
	}
	return r
}

// toFullRange rescales lossy WebP, whose luma is from 16 to 235 and chroma from 16 to 240, to JPEG's range. Package
// image knows only that one.
func toFullRange(m *image.YCbCr) {
	var luma, chroma [256]byte
	for v := range luma {
		luma[v], chroma[v] = toByte(float32(v-16)*255/219), toByte(float32(v-128)*255/224+128)
	}
	for i, v := range m.Y {
		m.Y[i] = luma[v]
	}
	for i := range m.Cb {
		m.Cb[i], m.Cr[i] = chroma[m.Cb[i]], chroma[m.Cr[i]]
	}
}

func toByte(v float32) byte { return byte(min(max(v+0.5, 0), 255)) }

func (r *rowReader) read(y int) []byte {
	draw.Draw(r.row, r.row.Rect, r.image, r.image.Bounds().Min.Add(image.Pt(0, y)), draw.Src)
	for pixel := r.row.Pix; len(pixel) > 0; pixel = pixel[4:] {
		white := 255 - pixel[3] // the colours are premultiplied
		pixel[0], pixel[1], pixel[2] = pixel[0]+white, pixel[1]+white, pixel[2]+white
	}
	return r.row.Pix
}

// A tap is the neighbouring positions that make one position of the result, and their shares.
type tap struct {
	first   int
	weights []float32
}

// tapsFor resamples the middle of an axis, where each position of the result covers step of them. The filter is a
// triangle that widens with step, as in Pillow's and torchvision's bilinear resizing.
func tapsFor(from, to int, step float64) []tap {
	taps, reach := make([]tap, to), max(step, 1)
	for i := range taps {
		centre := float64(from)/2 + float64((float64(i)+0.5-float64(to)/2)*step)
		first, end := max(int(centre-reach+0.5), 0), min(int(centre+reach+0.5), from)
		weights, total := make([]float32, end-first), float32(0)
		for j := range weights {
			weights[j] = float32(max(1-math.Abs(float64(first+j)+0.5-centre)/reach, 0))
			total += weights[j]
		}
		for j := range weights {
			weights[j] /= total
		}
		taps[i] = tap{first, weights}
	}
	return taps
}

// resize rounds each product, so that no processor fuses it into the sum and gives other bits.
func resize(out []byte, source *rowReader, l layout) {
	size := source.image.Bounds().Size()
	step := min(float64(size.X)/float64(l.columns), float64(size.Y)/float64(l.rows))
	across, down := tapsFor(size.X, l.columns, step), tapsFor(size.Y, l.rows, step)
	narrow, sums := make([]float32, 3*l.columns), make([]float32, 3*l.columns*l.rows)
	for y, top := down[0].first, 0; top < l.rows; y++ { // top is the first row of the result that is not finished
		pixels := source.read(y)
		for x, t := range across {
			var r, g, b float32
			for j, w := range t.weights {
				p := pixels[4*(t.first+j):][:3]
				r, g, b = r+float32(w*float32(p[0])), g+float32(w*float32(p[1])), b+float32(w*float32(p[2]))
			}
			narrow[3*x], narrow[3*x+1], narrow[3*x+2] = r, g, b
		}
		for row := top; row < l.rows && down[row].first <= y; row++ {
			w, sum := down[row].weights[y-down[row].first], sums[row*len(narrow):][:len(narrow)]
			for i, v := range narrow {
				sum[i] += float32(w * v)
			}
		}
		for top < l.rows && down[top].first+len(down[top].weights) <= y+1 {
			top++
		}
	}
	for i, v := range sums {
		channel, x, y := i%3, i/3%l.columns, i/3/l.columns
		out[channel*l.rows*l.columns+l.first+y*l.down+x*l.across] = toByte(v)
	}
}
