package safetensors

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"

	"tc/internal/ir/tensor"
)

// An Item is a tensor to be written. Data writes its bytes, in pieces of any size.
type Item struct {
	Name string
	tensor.Type
	Data func(io.Writer) error
}

// InMemory makes an item of a tensor in host memory.
func InMemory(name string, t tensor.Tensor) Item {
	return Item{name, t.Type, func(w io.Writer) error {
		_, err := w.Write(t.Data)
		return err
	}}
}

// Write streams a file whose bytes do not depend on the order of items. Wider element types come
// first, which keeps every tensor aligned.
func Write(w io.Writer, items []Item, metadata map[string]string) error {
	items, all := slices.Clone(items), map[string]string{}
	maps.Copy(all, metadata)
	for i, item := range items {
		if item.DType.InBlocks() {
			items[i] = item.asBytes(all)
		}
	}
	slices.SortFunc(items, func(a, b Item) int {
		return cmp.Or(b.DType.Size()-a.DType.Size(), cmp.Compare(a.Name, b.Name))
	})
	header, err := encodeHeader(items, all)
	if err != nil {
		return err
	}
	if _, err := w.Write(header); err != nil {
		return err
	}
	for _, item := range items {
		counted := counter{w: w}
		if err := item.Data(&counted); err != nil {
			return err
		}
		if counted.n != item.Bytes() {
			return fmt.Errorf("%q is %v, of %d bytes, but %d were written",
				item.Name, item.Type, item.Bytes(), counted.n)
		}
	}
	return nil
}

func encodeHeader(items []Item, metadata map[string]string) ([]byte, error) {
	members := map[string]any{}
	if len(metadata) > 0 {
		members[metadataKey] = metadata
	}
	var offset int64
	for _, item := range items {
		if members[item.Name] != nil || item.Name == metadataKey {
			return nil, fmt.Errorf("the tensor name %q is taken", item.Name)
		}
		end := offset + int64(item.Bytes())
		members[item.Name] = description{Stored(item.DType), append(axes{}, item.Shape...), [2]int64{offset, end}}
		offset = end
	}
	text, err := json.Marshal(members)
	if err != nil {
		return nil, err
	}
	for len(text)%8 != 0 { // so that the tensors start aligned
		text = append(text, ' ')
	}
	if len(text) > maxHeaderBytes || len(members) > maxNames {
		return nil, fmt.Errorf("the header of %d tensors would be over the limit of %d MiB or %d names",
			len(items), maxHeaderBytes>>20, maxNames)
	}
	return append(le.AppendUint64(nil, uint64(len(text))), text...), nil
}

type counter struct {
	w io.Writer
	n int
}

func (c *counter) Write(p []byte) (int, error) {
	n, err := c.w.Write(p)
	c.n += n
	return n, err
}
