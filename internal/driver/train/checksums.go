package train

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"tc/internal/driver"
	"tc/internal/format/safetensors"
)

// checksums has the CRC-32C of each tensor of a state, by name, and that of its metadata under stateKey.
type checksums map[string]uint32

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func extend(sum uint32, data []byte) uint32 { return crc32.Update(sum, castagnoli, data) }

func (c checksums) String() string {
	text, _ := json.Marshal(c) // a map of numbers always encodes
	return string(text)
}

// check reads the whole file, to find damage.
func (s *state) check() error {
	text, present := s.file.Metadata[checksumsKey]
	if s.Version == 1 && !present {
		return nil
	}
	var want checksums
	if json.Unmarshal([]byte(text), &want) != nil || want[stateKey] != extend(0, []byte(s.file.Metadata[stateKey])) {
		return errors.New("its header does not match its checksum")
	}
	for _, entry := range s.file.Entries {
		sum, err := checksumOf(entry)
		if err != nil {
			return err
		}
		if sum != want[entry.Name] {
			return fmt.Errorf("%s does not match its checksum", entry.Name)
		}
	}
	return nil
}

func checksumOf(entry *safetensors.Entry) (uint32, error) {
	sum, buffer := crc32.New(castagnoli), make([]byte, min(driver.PieceBytes, entry.Raw.Size()+1))
	_, err := io.CopyBuffer(sum, io.NewSectionReader(entry.Raw, 0, entry.Raw.Size()), buffer)
	return sum.Sum32(), err
}

// sameBytes reports whether two tensors, which may be missing, can be read and are equal.
func sameBytes(a, b *safetensors.Entry) bool {
	if a == nil || b == nil {
		return false
	}
	x, errA := checksumOf(a)
	y, errB := checksumOf(b)
	return errA == nil && errB == nil && x == y
}
