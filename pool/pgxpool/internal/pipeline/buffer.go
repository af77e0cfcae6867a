package pipeline

import "errors"

// A writeBuffer is a message of no bytes, which makes the codec build the write in the buffer's own memory.
// The codec keeps only 1 KiB between writes, and growing that for each chain makes most of a call's garbage.
type writeBuffer struct{ memory []byte }

const chainBytes = 16 << 10 // a full chain of small statements

func (b *writeBuffer) Encode(written []byte) ([]byte, error) {
	if b.memory == nil {
		b.memory = make([]byte, 0, chainBytes)
	}
	return append(b.memory, written...), nil
}

func (*writeBuffer) Decode([]byte) error { return errors.ErrUnsupported }
func (*writeBuffer) Frontend()           {}
