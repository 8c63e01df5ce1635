// Package wire reads and writes protocol buffers field by field. Reading copies nothing.
package wire

import (
	"errors"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/quern-ml/quern/internal/fail"
)

// Message is an encoded message.
type Message []byte

// Field is one occurrence of a field.
type Field struct {
	Number protowire.Number
	Type   protowire.Type
	Bits   uint64  // the value of a number
	Data   Message // the value of a string, a message or a packed list
}

// Int returns the value of a signed integer field.
func (f Field) Int() int { return int(int64(f.Bits)) }

// String returns a copy of the field's text.
func (f Field) String() string { return string(f.Data) }

// ErrDamaged is the failure of bytes that are not a message.
var ErrDamaged = errors.New("the data is cut short or damaged")

// Fields yields the fields in order. It must run inside fail.Catch.
func (m Message) Fields() iter.Seq[Field] {
	return func(yield func(Field) bool) {
		for rest := m; len(rest) > 0; {
			number, typ, n := protowire.ConsumeTag(rest)
			f := Field{Number: number, Type: typ}
			if rest = f.consume(advance(rest, n)); !yield(f) {
				return
			}
		}
	}
}

func advance(data []byte, n int) []byte {
	if n < 0 {
		fail.On(ErrDamaged)
	}
	return data[n:]
}

func (f *Field) consume(data []byte) (rest []byte) {
	n := -1
	switch f.Type {
	case protowire.VarintType:
		f.Bits, n = protowire.ConsumeVarint(data)
	case protowire.Fixed64Type:
		f.Bits, n = protowire.ConsumeFixed64(data)
	case protowire.Fixed32Type:
		var bits uint32
		bits, n = protowire.ConsumeFixed32(data)
		f.Bits = uint64(bits)
	case protowire.BytesType:
		f.Data, n = protowire.ConsumeBytes(data)
	}
	return advance(data, n)
}

// All yields the occurrences of one field.
func (m Message) All(number protowire.Number) iter.Seq[Field] {
	return func(yield func(Field) bool) {
		for f := range m.Fields() {
			if f.Number == number && !yield(f) {
				return
			}
		}
	}
}

// Get returns the first occurrence of a field, or the zero Field.
func (m Message) Get(number protowire.Number) Field {
	for f := range m.All(number) {
		return f
	}
	return Field{}
}

// Entries yields the keys and values of a map field with string keys.
func (m Message) Entries(number protowire.Number) iter.Seq2[string, Message] {
	return func(yield func(string, Message) bool) {
		for f := range m.All(number) {
			if !yield(f.Data.Get(1).String(), f.Data.Get(2).Data) {
				return
			}
		}
	}
}

// Numbers yields the values in one occurrence of a repeated numeric field, whether or not it is packed.
func (f Field) Numbers(typ protowire.Type) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		if f.Type != protowire.BytesType {
			yield(f.Bits)
			return
		}
		for rest := []byte(f.Data); len(rest) > 0; {
			item := Field{Type: typ}
			if rest = item.consume(rest); !yield(item.Bits) {
				return
			}
		}
	}
}

// With returns m followed by a field of bytes.
func (m Message) With(number protowire.Number, data []byte) Message {
	return protowire.AppendBytes(protowire.AppendTag(m, number, protowire.BytesType), data)
}

// WithString returns m followed by a string field.
func (m Message) WithString(number protowire.Number, text string) Message {
	return protowire.AppendString(protowire.AppendTag(m, number, protowire.BytesType), text)
}

// WithInt returns m followed by an integer field.
func (m Message) WithInt(number protowire.Number, value int) Message {
	return protowire.AppendVarint(protowire.AppendTag(m, number, protowire.VarintType), uint64(value))
}

// WithFixed32 returns m followed by a four-byte field.
func (m Message) WithFixed32(number protowire.Number, bits uint32) Message {
	return protowire.AppendFixed32(protowire.AppendTag(m, number, protowire.Fixed32Type), bits)
}

// WithEntry returns m followed by one entry of a map field with string keys.
func (m Message) WithEntry(number protowire.Number, key string, value []byte) Message {
	return m.With(number, Message{}.WithString(1, key).With(2, value))
}
