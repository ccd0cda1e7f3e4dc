package tensorboard

import (
	"bytes"
	"encoding/hex"
	"testing"
	"time"
)

func TestChecksum(t *testing.T) {
	// Every event file of TensorFlow's that starts with a record of 24 bytes starts like this.
	if got := hex.EncodeToString(appendChecked(nil, []byte{24, 7: 0})); got != "1800000000000000a37f4b22" {
		t.Errorf("got %s", got)
	}
}

func TestRecords(t *testing.T) {
	var file bytes.Buffer
	w, err := NewWriter(&file, 2)
	if err == nil {
		err = w.Scalar("fit/loss", 300, 1.5)
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"\x10\x00\x1a\x0dbrain.Event:2",
		"\x10\x02\x3a\x02\x08\x01",
		"\x10\xac\x02\x2a\x11\x0a\x0f\x0a\x08fit/loss\x15\x00\x00\xc0\x3f",
	} {
		const wallTimeBytes = 9
		length := int(file.Next(12)[0])
		if got := string(file.Next(length + 4)[wallTimeBytes:length]); got != want {
			t.Errorf("got the event %q, want %q", got, want)
		}
	}
}

func TestFileNamesSortByTime(t *testing.T) {
	if early, late := FileName(time.Unix(1e9, 9)), FileName(time.Unix(1e9, 10)); early >= late {
		t.Errorf("%s does not sort before %s", early, late)
	}
}
