package ir

import (
	"strconv"
	"strings"

	"github.com/quern-ml/quern/tensor"
)

var scalarTypes = func() map[string]Type {
	types := map[string]Type{"index": Index, "none": None, "tf32": NamedScalar("tf32", tensor.Float32), "f80": Named("f80"), "f128": Named("f128")}
	for _, dtype := range []tensor.DType{tensor.Int8, tensor.Int16, tensor.Int32, tensor.Uint8, tensor.Uint16} {
		name := "!tf_type.q" + dtype.String()
		types[name] = NamedScalar(name, dtype)
	}
	for dtype, name := range scalarNames {
		if name != "" {
			types[name] = Scalar(tensor.DType(dtype))
		}
	}
	return types
}()

// Type reads a type.
func (p *Parser) Type() Type {
	// Most types are tensors with no brackets inside, which recur; their spelling finds them without parsing.
	var spelling string
	if rest := p.text[p.pos:]; strings.HasPrefix(rest, "tensor<") {
		spelling = rest[:strings.IndexByte(rest, '>')+1]
		if spelling != p.lastSpelling {
			p.lastSpelling, p.lastType = spelling, p.tensorTypes[spelling]
		}
		if p.lastType != nil {
			p.take(p.pos + len(spelling))
			return p.lastType
		}
	}
	start := p.pos
	p.enter()
	t := p.anyType()
	p.leave()
	if p.end == start+len(spelling) {
		p.tensorTypes[spelling], p.lastSpelling, p.lastType = t, spelling, t
	}
	return t
}

// Types reads one or more types, separated by commas.
func (p *Parser) Types() []Type { return p.appendTypes(nil) }

func (p *Parser) appendTypes(types []Type) []Type {
	for types = append(types, p.Type()); p.Accept(","); {
		types = append(types, p.Type())
	}
	return types
}

// ResultTypes reads one type, or any number in parentheses.
func (p *Parser) ResultTypes() []Type { return p.appendResultTypes(nil) }

func (p *Parser) appendResultTypes(types []Type) []Type {
	if !p.Accept("(") {
		return append(types, p.Type())
	}
	if !p.Accept(")") {
		types = p.appendTypes(types)
		p.Expect(")")
	}
	return types
}

func (p *Parser) anyType() Type {
	start := p.pos
	switch c := p.next(); {
	case c == '(':
		inputs := p.ResultTypes()
		p.Expect("->")
		return Func(inputs, p.ResultTypes())
	case c == '!':
		return p.dialectType()
	case classes[c]&letter == 0:
		p.expected("a type")
	}
	name := p.Keyword()
	switch name {
	case "tensor":
		return p.tensorType()
	case "tuple":
		return p.typeWithParams(name)
	case "complex":
		t := p.typeWithParams(name)
		if scalar := scalarTypes[t.String()]; scalar != nil {
			return scalar
		}
		return t
	case "vector", "memref":
		return NamedType{Name: name, Body: p.Bracketed()}
	}
	t := scalarTypes[name]
	if t == nil {
		if t = integerType(name); t == nil {
			p.failAt(start, "expected a type, but found '%.40s'", name)
		}
	}
	return t
}

// integerType returns the type of a name such as si32 or i48, held in the narrowest dtype that fits, or nil.
func integerType(name string) Type {
	sign, digits, _ := strings.Cut(name, "i")
	width, err := strconv.ParseUint(digits, 10, 24)
	if err != nil || sign != "" && sign != "s" && sign != "u" {
		return nil
	}
	for dtype := tensor.Int2; dtype.IsInteger(); dtype++ {
		if dtype.Bits() >= int(width) && dtype.IsUnsigned() == (sign == "u") {
			return NamedScalar(name, dtype)
		}
	}
	return Named(name)
}

func (p *Parser) typeWithParams(name string) Type {
	var params []Type
	p.List("<", ">", func() { params = append(params, p.Type()) })
	return Named(name, params...)
}

func (p *Parser) tensorType() Type {
	p.Expect("<")
	var t TensorType
	if p.Accept("*") {
		p.times()
		t = Unranked(p.Type())
	} else {
		shape := p.extents()
		t = Tensor(p.Type(), shape...)
	}
	if _, nested := t.elem.(TensorType); nested {
		p.Failf("invalid tensor element type")
	}
	if p.Accept(",") {
		t.encoding = AttrString(p.Attr())
	}
	p.Expect(">")
	return t
}

func (p *Parser) extents() (shape []int) {
	for {
		switch start := p.pos; {
		case p.Accept("?"):
			shape = append(shape, Dynamic)
		case classes[p.next()]&digit != 0:
			extent, err := strconv.Atoi(p.take(p.skip(start, digit)))
			if err != nil {
				p.failAt(start, "invalid dimension")
			}
			shape = append(shape, extent)
		default:
			return shape
		}
		p.times()
	}
}

func (p *Parser) times() {
	if p.next() != 'x' {
		p.expected("'x' in dimension list")
	}
	p.take(p.pos + 1)
}

func (p *Parser) dialectType() Type {
	start := p.pos
	name := p.sigilName()
	switch {
	case p.next() != '<':
	case name == "!quant.uniform":
		return p.quantType()
	case name == "!tf_type.resource", name == "!tf_type.variant":
		return p.typeWithParams(name)
	default:
		t := NamedType{Name: name, Body: p.Bracketed()}
		if t.Body == "" && !strings.Contains(name, ".") {
			p.failAt(start, "expected the name of a type of dialect '%s'", name[1:])
		}
		return t
	}
	if t := scalarTypes[name]; t != nil {
		return t
	}
	if strings.Contains(name, ".") {
		return Named(name)
	}
	t := p.typeAliases[name]
	if t == nil {
		p.failAt(start, "undefined symbol alias id '%s'", name[1:])
	}
	p.expand(name)
	return t
}

// quantType reads <i8<-127:127>:f32:axis, {scale:zero, …}> and its shorter forms.
func (p *Parser) quantType() Type {
	open := p.pos
	p.Expect("<")
	start := p.pos
	name := p.Keyword()
	if name[0] == 'u' && !strings.HasPrefix(name, "ui") {
		name = "ui" + name[1:]
	}
	storage, _ := scalarTypes[strings.TrimPrefix(name, "s")].(ScalarType)
	if !storage.dtype.IsInteger() { // a width that no dtype has: the type can be carried but not computed with
		p.pos = open
		return NamedType{Name: "!quant.uniform", Body: p.Bracketed()}
	}
	t := Quant(storage.dtype, 1, 0)
	if least, greatest := t.Min, t.Max; p.Accept("<") {
		t.Min = int64(p.Int())
		p.Expect(":")
		t.Max = int64(p.Int())
		p.Expect(">")
		if t.Min < least || t.Max > greatest || t.Min >= t.Max {
			p.failAt(start, "illegal storage min and storage max: (%d:%d)", t.Min, t.Max)
		}
	}
	p.Expect(":")
	if t.Expressed = DTypeOf(p.Type()); !t.Expressed.IsFloat() {
		p.failAt(start, "expecting float expressed type")
	}
	var scales []float64
	var zeros []int64
	pair := func() {
		scale, zero := p.float(), 0
		if p.Accept(":") {
			zero = p.Int()
		}
		scales, zeros = append(scales, scale), append(zeros, int64(zero))
	}
	if p.Accept(":") {
		t.Axis = p.Int()
		p.Expect(",")
		if p.List("{", "}", pair); t.Axis < 0 || len(scales) == 0 {
			p.failAt(start, "a per-axis type needs an axis that is not negative, and scales")
		}
	} else {
		p.Expect(",")
		pair()
	}
	p.Expect(">")
	t.scales, t.zeros = freeze(scales), freeze(zeros)
	return t
}
