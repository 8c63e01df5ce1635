package tfl

import "encoding/binary"

// PackStrings returns a string tensor as TFLite holds it: the count, the offset of each string and of the end, and then the text.
func PackStrings(texts []string) []byte {
	data, offset := binary.LittleEndian.AppendUint32(nil, uint32(len(texts))), 4*(len(texts)+2)
	for _, text := range texts {
		data, offset = binary.LittleEndian.AppendUint32(data, uint32(offset)), offset+len(text)
	}
	data = binary.LittleEndian.AppendUint32(data, uint32(offset))
	for _, text := range texts {
		data = append(data, text...)
	}
	return data
}
