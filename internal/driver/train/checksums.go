package train

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"tc/internal/driver"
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
	buffer := make([]byte, driver.PieceBytes)
	for _, entry := range s.file.Entries {
		sum := crc32.New(castagnoli)
		if _, err := io.CopyBuffer(sum, io.NewSectionReader(entry.Raw, 0, entry.Raw.Size()), buffer); err != nil {
			return err
		}
		if sum.Sum32() != want[entry.Name] {
			return fmt.Errorf("%s does not match its checksum", entry.Name)
		}
	}
	return nil
}
