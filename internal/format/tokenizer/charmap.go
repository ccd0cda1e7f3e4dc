package tokenizer

import (
	"encoding/binary"
	"errors"
	"strings"

	"github.com/rivo/uniseg"
)

// A charMap is SentencePiece's compiled table of replacements: a double-array trie, whose values are offsets into
// texts that each end in a zero byte.
type charMap struct {
	units []uint32
	texts string
}

// parseCharMap reads the trie's size in bytes, the trie, and the texts.
func parseCharMap(data []byte) (*charMap, error) {
	const unitBytes = 4
	if len(data) == 0 {
		return &charMap{}, nil
	}
	if len(data) < unitBytes || int(binary.LittleEndian.Uint32(data)) > len(data)-unitBytes {
		return nil, errors.New("precompiled_charsmap is cut short")
	}
	size, data := binary.LittleEndian.Uint32(data), data[unitBytes:]
	m := &charMap{make([]uint32, size/unitBytes), string(data[size:])}
	_, err := binary.Decode(data, binary.LittleEndian, m.units)
	return m, err
}

// apply follows the reference: it looks up a short cluster as a whole, and otherwise each of its characters.
func (m *charMap) apply(text string) string {
	const longestCluster = 5 // bytes
	var out strings.Builder
	for cluster, state := "", -1; text != ""; {
		cluster, text, _, state = uniseg.FirstGraphemeClusterInString(text, state)
		if replacement, ok := m.lookup(cluster); ok && len(cluster) <= longestCluster {
			out.WriteString(replacement)
			continue
		}
		for _, c := range cluster {
			replacement, _ := m.lookup(string(c))
			out.WriteString(replacement)
		}
	}
	return out.String()
}

// lookup returns the replacement of the shortest prefix of key that has one, or else key.
func (m *charMap) lookup(key string) (string, bool) {
	const (
		labelBits = 1<<31 | 0xff
		hasLeaf   = 1 << 8
		farOffset = 1 << 9 // the offset is in units of 256
		valueBits = 1<<31 - 1
	)
	unitAt := func(i uint32) uint32 {
		if int(i) >= len(m.units) {
			return labelBits // which equals no byte
		}
		return m.units[i]
	}
	offset := func(unit uint32) uint32 { return unit >> 10 << (unit & farOffset >> 6) }
	node := offset(unitAt(0))
	for _, b := range []byte(key) {
		node ^= uint32(b)
		unit := unitAt(node)
		if b == 0 || unit&labelBits != uint32(b) {
			break
		}
		node ^= offset(unit)
		if at := int(unitAt(node) & valueBits); unit&hasLeaf != 0 && at < len(m.texts) {
			replacement, _, _ := strings.Cut(m.texts[at:min(at+maxGrowth, len(m.texts))], "\x00")
			return replacement, true
		}
	}
	return key, false
}
