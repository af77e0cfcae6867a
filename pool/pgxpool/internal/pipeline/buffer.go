package pipeline

import "errors"

// A writeBuffer is memory for the write of a chain. pgproto3.Frontend keeps only 1 KiB between writes,
// and growing that for each chain would make most of a call's garbage. The Frontend goes on with whatever
// slice a message's Encode returns, so sending the buffer as an empty message makes it use this memory.
type writeBuffer struct{ memory []byte }

const chainBytes = 48 << 10 // a full chain of small statements, in any query mode

func (b *writeBuffer) Encode(written []byte) ([]byte, error) {
	if b.memory == nil {
		b.memory = make([]byte, 0, chainBytes)
	}
	return append(b.memory, written...), nil
}

func (*writeBuffer) Decode([]byte) error { return errors.ErrUnsupported }
func (*writeBuffer) Frontend()           {}
