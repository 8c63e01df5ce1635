package ir

import (
	"encoding/hex"
	"slices"
	"strings"

	"github.com/quern-ml/quern/tensor"
)

// dense reads dense<…> : type. The type says how to read the elements, so it skips them first and comes back.
func (p *Parser) dense() Attr {
	start := p.pos
	p.Expect("dense", "<")
	first := p.pos
	count := p.skipElements()
	p.Expect(">")
	text, last := p.text[start:p.end], p.end
	p.Expect(":")
	parsed := p.Type()
	t, ok := parsed.(TensorType)
	if _, vector := parsed.(NamedType); vector {
		return OpaqueAttr{text, parsed}
	} else if !ok || !t.Static() {
		p.failAt(last, "elements literal type must be a tensor of static shape")
	}
	if t.Shape().Len() > MaxElements {
		p.failAt(last, "a constant of shape %v has more than the limit of %d elements", t.Shape(), MaxElements)
	}
	pos, end := p.pos, p.end
	p.pos = first
	values := p.denseValues(t, count)
	p.Expect(">")
	p.pos, p.end = pos, end
	return DenseOf(t, values)
}

// MaxElements bounds a constant in text. One whose elements are all the same is held as a single element.
const MaxElements = 1 << 40

// skipElements moves to the ">" that ends a literal, and returns a bound on the number of its elements.
func (p *Parser) skipElements() int {
	count := 1
	for {
		n := strings.IndexAny(p.text[p.pos:], `>"/`)
		if n < 0 {
			p.expected("'>' after the elements")
		}
		count += strings.Count(p.text[p.pos:p.pos+n], ",")
		switch p.take(p.pos + n); p.next() {
		case '>':
			return count
		case '"':
			p.take(p.stringEnd(p.pos))
		case '/':
			p.Failf("expected element literal of primitive type")
		}
	}
}

func (p *Parser) denseValues(t TensorType, count int) *tensor.Tensor {
	dtype, shape := DTypeOf(t), t.Shape()
	if dtype == tensor.Invalid {
		dtype = tensor.String
	}
	switch {
	case p.next() == '>' && shape.Len() == 0:
		return tensor.New(dtype, shape...)
	case p.next() == '"' && dtype != tensor.String:
		start := p.pos
		return p.fromBytes(start, t, p.hexBytes())
	case p.next() != '[':
		values := tensor.New(dtype)
		if p.element(values, 0); shape.Len() == 0 {
			return tensor.New(dtype, shape...)
		}
		return values
	case count < shape.Len():
		p.mismatchedShape(shape)
	}
	values, filled := tensor.New(dtype, shape...), 0
	p.rows(values, 0, &filled)
	return values
}

func (p *Parser) mismatchedShape(shape tensor.Shape) {
	p.Failf("inferred shape of elements literal does not match type (%v)", shape)
}

func (p *Parser) rows(values *tensor.Tensor, axis int, filled *int) {
	shape := values.Shape()
	if (axis == len(shape)) == (p.next() == '[') {
		p.mismatchedShape(shape)
	}
	if axis == len(shape) {
		p.element(values, *filled)
		*filled++
		return
	}
	p.enter()
	n := 0
	p.List("[", "]", func() {
		if n++; n > shape[axis] {
			p.mismatchedShape(shape)
		}
		p.rows(values, axis+1, filled)
	})
	if n < shape[axis] {
		p.mismatchedShape(shape)
	}
	p.leave()
}

func (p *Parser) element(values *tensor.Tensor, i int) {
	switch start, dtype := p.pos, values.DType(); {
	case dtype == tensor.String:
		tensor.Data[string](values)[i] = p.Quoted()
	case dtype.IsComplex():
		parts := complexParts(values)
		p.Expect("(")
		p.element(parts, 2*i)
		p.Expect(",")
		p.element(parts, 2*i+1)
		p.Expect(")")
	case dtype == tensor.Bool && p.Accept("true"):
		values.SetBits(i, 1)
	case dtype == tensor.Bool && p.Accept("false"):
	case dtype.IsFloat():
		text, _ := p.number()
		p.setFloat(values, i, start, text)
	default:
		text, _ := p.number()
		values.SetBits(i, uint64(p.integer(start, text, dtype)))
	}
}

// complexParts views complex numbers as their real and imaginary parts in turn.
func complexParts(values *tensor.Tensor) *tensor.Tensor {
	dtype := tensor.Float32
	if values.DType() == tensor.Complex128 {
		dtype = tensor.Float64
	}
	parts, _ := tensor.FromBytes(dtype, values.Bytes(), 2*values.Len())
	return parts
}

func (p *Parser) hexBytes() []byte {
	start := p.pos
	digits, ok := strings.CutPrefix(p.Quoted(), "0x")
	data, err := hex.DecodeString(digits)
	if !ok || err != nil {
		p.failAt(start, "expected string containing hex digits starting with `0x`")
	}
	return data
}

func (p *Parser) fromBytes(pos int, t TensorType, data []byte) *tensor.Tensor {
	values, err := RawElements(t, data)
	if err != nil {
		p.failAt(pos, "elements hex data size is invalid for provided type: %v", t)
	}
	return values
}

// RawElements reads MLIR's raw form, which holds all the elements or just one. Booleans may be packed as bits.
// The result may share memory with data.
func RawElements(t TensorType, data []byte) (*tensor.Tensor, error) {
	dtype, shape := DTypeOf(t), t.Shape()
	if count := shape.Len(); dtype == tensor.Bool && len(data) == (count+7)/8 {
		values := tensor.New(dtype, shape...)
		for i := range count {
			values.SetBits(i, uint64(data[i/8]>>(i%8)))
		}
		return values, nil
	}
	if len(data) == dtype.Size() && shape.Len() > 1 {
		shape = nil
	} else if len(data) == dtype.Size() && shape.Len() == 0 {
		data = nil
	}
	values, err := tensor.FromBytes(dtype, data, shape...)
	if err == nil && dtype.Bits() < 8 {
		values = values.Clone()
		for i := range data {
			values.SetBits(i, values.Bits(i))
		}
	}
	return values, err
}

func (p *Parser) denseArray() Attr {
	p.Expect("<")
	scalar, _ := p.Type().(ScalarType)
	if dtype := scalar.dtype; dtype != tensor.Bool && !dtype.IsInteger() && !dtype.IsFloat() {
		p.Failf("expected an integer or floating-point type")
	}
	values := tensor.New(scalar.dtype, 0)
	if p.Accept(":") {
		first := p.pos
		values = tensor.New(scalar.dtype, p.skipElements())
		p.pos = first
		for i := range values.Len() {
			if i > 0 {
				p.Expect(",")
			}
			p.element(values, i)
		}
	}
	p.Expect(">")
	return DenseArrayAttr{values}
}

// resources reads the {-# … #-} section, and turns each dense_resource that it has bytes for into a constant.
func (p *Parser) resources(module *Op) {
	const alignmentPrefix = 4
	blobs := map[string][]byte{}
	start := p.pos
	entries := func(entry func(key string)) {
		p.List("{", "}", func() {
			key := p.keywordOrString()
			p.Expect(":")
			entry(key)
		})
	}
	for ; !p.Accept("#-}"); p.Accept(",") {
		p.Keyword()
		p.Expect(":")
		entries(func(dialect string) {
			entries(func(name string) {
				if dialect != "builtin" {
					p.Attr()
				} else if data := p.hexBytes(); len(data) >= alignmentPrefix {
					blobs["dense_resource<"+string(appendName(nil, name))+">"] = data[alignmentPrefix:]
				}
			})
		})
	}
	module.Walk(func(op *Op) {
		for _, entry := range slices.Clone(op.Attrs) {
			opaque, _ := entry.Value.(OpaqueAttr)
			if t, ok := opaque.Type.(TensorType); ok && t.Static() && blobs[opaque.Text] != nil {
				op.SetAttr(entry.Name, DenseOf(t, p.fromBytes(start, t, blobs[opaque.Text])))
			}
		}
	})
}
