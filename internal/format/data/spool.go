package data

import (
	"bytes"
	"fmt"
	"io"
	"os"
)

// spoolMemory is the most that a spool keeps in memory.
const spoolMemory = 2 << 20

// A spool holds data that had to be decoded before it could be read at random: in memory if it
// is small, else in a temporary file that has no name, and so outlives no run.
type spool struct {
	pending []byte
	file    *os.File
	size    int64
	err     error
}

func (s *fileSource) newSpool() *spool {
	sp := &spool{}
	s.open = append(s.open, sp)
	return sp
}

// spoolFrom keeps all that r gives.
func (s *fileSource) spoolFrom(r io.Reader) (*io.SectionReader, error) {
	sp := s.newSpool()
	if _, err := io.Copy(sp, r); err != nil {
		return nil, err
	}
	return sp.finish()
}

func (sp *spool) Write(p []byte) (int, error) {
	if len(sp.pending)+len(p) > spoolMemory {
		sp.flush()
	}
	if sp.err != nil {
		return 0, sp.err
	}
	sp.pending = append(sp.pending, p...)
	sp.size += int64(len(p))
	return len(p), nil
}

func (sp *spool) flush() {
	err := sp.err
	if err == nil && sp.file == nil {
		if sp.file, err = os.CreateTemp("", "tc-data-"); err == nil {
			err = os.Remove(sp.file.Name())
		}
	}
	if err == nil {
		_, err = sp.file.Write(sp.pending)
	}
	if err != nil && sp.err == nil {
		sp.err = fmt.Errorf("keeping decoded data in a temporary file (TMPDIR chooses where): %w", err)
	}
	sp.pending = sp.pending[:0]
}

// finish ends the writing.
func (sp *spool) finish() (*io.SectionReader, error) {
	if sp.file == nil {
		return io.NewSectionReader(bytes.NewReader(sp.pending), 0, sp.size), sp.err
	}
	sp.flush()
	sp.pending = nil
	return io.NewSectionReader(sp.file, 0, sp.size), sp.err
}

func (sp *spool) Close() error {
	if sp.file == nil {
		return nil
	}
	return sp.file.Close()
}
