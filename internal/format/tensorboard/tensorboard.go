// Package tensorboard writes curves as TensorBoard event files.
package tensorboard

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"math/bits"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// Field numbers of the messages Event, Summary, Summary.Value and SessionLog.
const (
	eventWallTime    = 1
	eventStep        = 2
	eventFileVersion = 3
	eventSummary     = 5
	eventSessionLog  = 7
	summaryValue     = 1
	valueTag         = 1
	valueSimple      = 2
	sessionStatus    = 1
)

// statusStart is SessionLog.START.
const statusStart = 1

// FileName names an event file begun at the given time. TensorBoard reads a folder's files in
// the order of their names.
func FileName(begun time.Time) string {
	return fmt.Sprintf("events.out.tfevents.%010d.%09d.tc", begun.Unix(), begun.Nanosecond())
}

// A Writer writes events, each with one call of Write.
type Writer struct{ w io.Writer }

// NewWriter begins an event file. TensorBoard forgets what the folder's earlier files hold for
// firstStep and later, so that a resumed run draws one curve.
func NewWriter(w io.Writer, firstStep int) (*Writer, error) {
	events := &Writer{w}
	if err := events.write(0, eventFileVersion, []byte("brain.Event:2")); err != nil {
		return nil, err
	}
	return events, events.write(firstStep, eventSessionLog, appendVarint(nil, sessionStatus, statusStart))
}

// Scalar adds a point to the curve of that tag, such as "fit/loss".
func (w *Writer) Scalar(tag string, step int, value float64) error {
	point := appendBytes(nil, valueTag, []byte(tag))
	point = protowire.AppendTag(point, valueSimple, protowire.Fixed32Type)
	point = protowire.AppendFixed32(point, math.Float32bits(float32(value)))
	return w.write(step, eventSummary, appendBytes(nil, summaryValue, point))
}

// write writes an Event with one field beside its time and step, as a TFRecord: a length and then the data,
// each with a checksum.
func (w *Writer) write(step int, field protowire.Number, content []byte) error {
	event := protowire.AppendTag(nil, eventWallTime, protowire.Fixed64Type)
	event = protowire.AppendFixed64(event, math.Float64bits(float64(time.Now().UnixMicro())/1e6))
	event = appendBytes(appendVarint(event, eventStep, uint64(step)), field, content)

	length := binary.LittleEndian.AppendUint64(nil, uint64(len(event)))
	_, err := w.w.Write(appendChecked(appendChecked(nil, length), event))
	return err
}

func appendVarint(b []byte, field protowire.Number, v uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.VarintType), v)
}

func appendBytes(b []byte, field protowire.Number, v []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(b, field, protowire.BytesType), v)
}

// appendChecked appends data and its checksum, masked as the TFRecord format asks.
func appendChecked(b, data []byte) []byte {
	const maskRotation, maskDelta = 15, 0xa282ead8
	sum := crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli))
	return binary.LittleEndian.AppendUint32(append(b, data...), bits.RotateLeft32(sum, -maskRotation)+maskDelta)
}
