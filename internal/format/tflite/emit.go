package tflite

import (
	"archive/zip"
	"bufio"
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"io"
	"math"
	"slices"

	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

const (
	alignment = 16
	// maxInline is the most weights that leave room for the tables within a flatbuffer's 2 GB.
	maxInline = 1<<31 - 1<<27
	// smallBuffer is the size under which a buffer stays in the flatbuffer even when the others are found by offset.
	smallBuffer = 256
)

type offset = flatbuffers.UOffsetT

// encoder builds the file's tables. The buffers' contents follow them, so a table gets a
// placeholder for each, which is patched once the tables' size is known.
type encoder struct {
	*flatbuffers.Builder
	pending []pendingBuffer
}

type pendingBuffer struct {
	data        []byte
	placeholder offset // counted back from the end of the tables
	byOffset    bool
}

func (w *writer) emit(out io.Writer) error {
	var total int64
	for _, data := range w.buffers {
		total += int64(len(data)) + 2*alignment
	}
	byOffset, weights := w.OffsetBuffers || total > maxInline, len(w.buffers)
	metadata := w.metadata(byOffset)

	e := &encoder{Builder: flatbuffers.NewBuilder(1 << 16)}
	buffers := make([]offset, len(w.buffers))
	for i, data := range w.buffers {
		buffers[i] = e.buffer(data, byOffset && i < weights && (len(data) >= smallBuffer || w.OffsetBuffers))
	}
	e.FinishWithFileIdentifier(e.table(
		reference(modelBuffers, e.offsets(buffers)),
		reference(modelSubgraphs, each(e, w.graphs, e.graph)),
		reference(modelOperatorCodes, each(e, w.opcodes, e.opcode)),
		reference(modelDescription, e.CreateString(cmp.Or(w.module.Str(DescriptionAttr), "Converted by quern."))),
		reference(modelMetadata, each(e, metadata, e.entry)),
		reference(modelSignatures, each(e, w.signatures, e.signature)),
		word(modelVersion, schemaVersion),
	), []byte(identifier))

	buffered := bufio.NewWriter(out)
	size := e.stream(buffered)
	files, _ := w.module.Attr(FilesAttr).(ir.DictAttr)
	if err := attach(buffered, files, size); err != nil {
		return err
	}
	return buffered.Flush()
}

// stream writes the tables and then the buffers, and returns their size. out remembers any error.
func (e *encoder) stream(out *bufio.Writer) int64 {
	tables := e.FinishedBytes()
	slices.SortStableFunc(e.pending, func(a, b pendingBuffer) int { return int(boolBits(a.byOffset) - boolBits(b.byOffset)) })
	const lengthSize = 4
	gapAt := func(position int64) int64 { return lengthSize + -(position+lengthSize)&(alignment-1) }
	position := int64(len(tables))
	for _, p := range e.pending {
		position += gapAt(position)
		if at := len(tables) - int(p.placeholder); p.byOffset {
			binary.LittleEndian.PutUint64(tables[at:], uint64(position))
		} else if position+int64(len(p.data)) < math.MaxInt32 {
			binary.LittleEndian.PutUint32(tables[at:], uint32(position-lengthSize-int64(at)))
		} else {
			fail.With("the model's tables and small constants pass 2 GB")
		}
		position += int64(len(p.data))
	}
	_, _ = out.Write(tables)
	position = int64(len(tables))
	var gap [alignment + lengthSize]byte
	for _, p := range e.pending {
		binary.LittleEndian.PutUint32(gap[alignment:], uint32(len(p.data)))
		_, _ = out.Write(gap[int64(len(gap))-gapAt(position):])
		_, _ = out.Write(p.data)
		position += gapAt(position) + int64(len(p.data))
	}
	return position
}

// attach appends a ZIP archive. TFLite's libraries read its files in place, so they are stored, with their sizes up front.
func attach(out io.Writer, files ir.DictAttr, position int64) error {
	if len(files) == 0 {
		return nil
	}
	archive := zip.NewWriter(out)
	archive.SetOffset(position)
	for _, file := range files {
		text, _ := file.Value.(ir.StringAttr)
		data, size := []byte(text), uint64(len(text))
		contents, err := archive.CreateRaw(&zip.FileHeader{
			Name: file.Name, Method: zip.Store, ReaderVersion: 20, CreatorVersion: 20,
			CRC32: crc32.ChecksumIEEE(data), CompressedSize64: size, UncompressedSize64: size,
		})
		if err == nil {
			_, err = contents.Write(data)
		}
		if err != nil {
			return err
		}
	}
	return archive.Close()
}

// slot is one field of a table: a scalar of the given size, or with size 0 a reference. It is left out if it has its default.
type slot struct {
	index, size  int
	bits, absent int64
}

func reference(index int, to offset) slot { return slot{index: index, bits: int64(to)} }
func word(index, n int) slot              { return slot{index: index, size: 4, bits: int64(n)} }
func small(index, n int) slot             { return slot{index: index, size: 1, bits: int64(n)} }
func truth(index int, on bool) slot       { return slot{index: index, size: 1, bits: boolBits(on)} }

func (e *encoder) table(slots ...slot) offset {
	e.StartObject(maxSlots)
	for _, s := range slots {
		switch s.size {
		case 0:
			e.PrependUOffsetTSlot(s.index, offset(s.bits), 0)
		case 1:
			e.PrependInt8Slot(s.index, int8(s.bits), int8(s.absent))
		case 4:
			e.PrependInt32Slot(s.index, int32(s.bits), int32(s.absent))
		default:
			e.PrependInt64Slot(s.index, s.bits, s.absent)
		}
	}
	return e.EndObject()
}

func each[T any](e *encoder, items []T, encode func(T) offset) offset {
	tables := make([]offset, len(items))
	for i, item := range items {
		tables[i] = encode(item)
	}
	return e.offsets(tables)
}

func (e *encoder) offsets(tables []offset) offset { return e.CreateVectorOfTables(tables) }

// vector writes elements of the given size. Bytes get the zero after them that makes them a string as well.
func (e *encoder) vector(data []byte, size int) offset {
	if size == 1 {
		return e.CreateByteString(data)
	}
	e.StartVector(size, len(data)/size, size)
	for _, b := range slices.Backward(data) {
		e.PlaceByte(b)
	}
	return e.EndVector(len(data) / size)
}

func (e *encoder) ints(values []int) offset {
	if slices.ContainsFunc(values, func(n int) bool { return n > math.MaxInt32 }) {
		fail.With("shape %v is too large for a .tflite file", values)
	}
	return e.vector(tensor.FromInts(tensor.Int32, values...).Bytes(), 4)
}

func (e *encoder) floats(values ...float64) offset {
	return e.vector(tensor.FromFloats(tensor.Float32, values...).Bytes(), 4)
}

func (e *encoder) buffer(data []byte, byOffset bool) offset {
	e.StartObject(maxSlots)
	if len(data) == 0 {
		return e.EndObject()
	}
	if byOffset {
		e.PrependUint64Slot(bufferSize, uint64(len(data)), 0)
		e.PrependUint64Slot(bufferOffset, 1, 0)
	} else {
		e.PrependUint32Slot(bufferData, 1, 0)
	}
	e.pending = append(e.pending, pendingBuffer{data, e.Offset(), byOffset})
	return e.EndObject()
}

func (e *encoder) opcode(code opcode) offset {
	const extendedCode = 127 // tells an old runtime that it does not know the operator
	var custom offset
	if code.code == customCode {
		custom = e.CreateString(code.custom)
	}
	return e.table(reference(codeCustom, custom), word(codeBuiltin, code.code),
		slot{codeVersion, 4, int64(code.version), 1}, small(codeOldBuiltin, min(code.code, extendedCode)))
}

func (e *encoder) entry(item entry) offset {
	return e.table(reference(entryName, e.CreateString(item.name)), word(entryIndex, item.index))
}

func (e *encoder) signature(s signature) offset {
	return e.table(reference(signatureInputs, each(e, s.inputs, e.entry)), reference(signatureOutputs, each(e, s.outputs, e.entry)),
		reference(signatureKey, e.CreateString(s.key)), word(signatureGraph, s.graph))
}

func (e *encoder) graph(g *subgraph) offset {
	names := uniqueNames{}
	// Inputs and outputs have first claim, and then the layers' results, so that a layer's constants do not take its name.
	for _, claims := range []func(*tensorEntry) bool{
		func(t *tensorEntry) bool { return t.named },
		func(t *tensorEntry) bool { return !t.named && t.source != nil },
		func(t *tensorEntry) bool { return !t.named && t.source == nil },
	} {
		for _, t := range g.tensors {
			if claims(t) {
				t.name = names.take(t.name)
			}
		}
	}
	return e.table(reference(graphTensors, each(e, g.tensors, e.tensor)), reference(graphOperators, each(e, g.operators, e.operator)),
		reference(graphInputs, e.ints(g.inputs)), reference(graphOutputs, e.ints(g.outputs)), reference(graphName, e.CreateString(g.name)))
}

func (e *encoder) tensor(t *tensorEntry) offset {
	var signature, subtypes offset
	shape := t.typ.Shape()
	if slices.Contains(shape, ir.Dynamic) {
		signature, shape = e.ints(shape), slices.Clone(shape)
		for axis, extent := range shape {
			if extent == ir.Dynamic {
				shape[axis] = 1
			}
		}
		copy(shape, t.shape)
	}
	if named, ok := t.typ.Elem().(ir.NamedType); ok && named.Name == variant.Name {
		subtypes = each(e, named.Params(), func(param ir.Type) offset {
			inner, _ := param.(ir.TensorType)
			return e.table(reference(variantShape, e.ints(inner.Shape())), small(variantType, typeCode(param)), truth(variantHasRank, inner.Ranked()))
		})
	}
	return e.table(reference(tensorShape, e.ints(shape)), reference(tensorName, e.CreateString(t.name)),
		reference(tensorQuantization, e.quantization(t)), reference(tensorSignature, signature), reference(tensorVariant, subtypes),
		word(tensorBuffer, t.buffer), small(tensorType, typeCode(t.typ)), truth(tensorIsVariable, t.variable), truth(tensorHasRank, t.typ.Ranked()))
}

func (e *encoder) quantization(t *tensorEntry) offset {
	if q, ok := t.typ.Elem().(ir.QuantType); ok {
		return e.table(reference(quantScale, e.floats(q.Scales()...)), reference(quantZero, e.vector(tensor.Of(q.Zeros()).Bytes(), 8)),
			word(quantAxis, max(q.Axis, 0)))
	}
	if t.stats != nil {
		return e.table(reference(quantMin, e.floats(t.stats[0])), reference(quantMax, e.floats(t.stats[1])))
	}
	return 0
}

func (e *encoder) operator(w *operatorWriter) offset {
	slots := []slot{word(operatorCode, w.code), reference(operatorInputs, e.ints(w.in)), reference(operatorOutputs, e.ints(w.out))}
	if w.intermediateTensors != nil {
		slots = append(slots, reference(operatorIntermediates, e.ints(w.intermediateTensors)))
	}
	if len(w.custom) > 0 {
		slots = append(slots, reference(operatorCustom, e.vector(w.custom, 1)))
	}
	if b := w.builtin; b.options != 0 {
		options := make([]slot, len(b.fields))
		for i, f := range b.fields {
			if options[i] = (slot{i, f.size, w.values[i].bits, f.absent}); f.vector != 0 {
				options[i] = reference(i, e.vector(w.values[i].vector, f.vector))
			}
		}
		union := operatorOptions
		if b.options >= second {
			union = operatorOptions2
		}
		slots = append(slots, reference(union+1, e.table(options...)), small(union, b.options%second))
	}
	return e.table(slots...)
}
