package ir

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/quern-ml/quern/tensor"
)

const hexDigits = "0123456789ABCDEF"

// AttrString returns an attribute as MLIR spells it.
func AttrString(attr Attr) string {
	var p Printer
	p.Attr(attr)
	return string(p.out)
}

// Attr writes an attribute.
func (p *Printer) Attr(attr Attr) {
	switch a := attr.(type) {
	case UnitAttr:
		p.Text("unit")
	case BoolAttr:
		p.out = strconv.AppendBool(p.out, bool(a))
	case StringAttr:
		p.out = appendQuoted(p.out, string(a))
	case SymbolAttr:
		p.Symbol(string(a))
	case TypeAttr:
		p.Type(a.Type)
	case IntAttr, FloatAttr:
		p.number(a, false)
	case ArrayAttr:
		p.Text("[")
		for i, item := range a {
			p.Comma(i)
			p.number(item, true)
		}
		p.Text("]")
	case DictAttr:
		if !p.entries(a, "{", "}", func(string) bool { return true }) {
			p.Text("{}")
		}
	case DialectAttr:
		p.Text("#", a.Name, "<", a.Body, ">")
		p.typeSuffix(a.Type)
	case OpaqueAttr:
		p.Text(a.Text)
		p.typeSuffix(a.Type)
	case DenseArrayAttr:
		p.Text("array<", scalarNames[a.Values.DType()])
		for i := range a.Values.Len() {
			if p.Comma(i); i == 0 {
				p.Text(": ")
			}
			p.element(a.Values, i)
		}
		p.Text(">")
	case DenseAttr:
		p.dense(a)
		p.typeSuffix(a.typ)
	default:
		p.Text("<<NULL ATTRIBUTE>>")
	}
}

// number writes any attribute; if brief, an i64 or f64 goes without its type.
func (p *Printer) number(attr Attr, brief bool) {
	switch a := attr.(type) {
	case IntAttr:
		switch dtype := DTypeOf(a.Type); {
		case dtype == tensor.Bool:
			p.Attr(BoolAttr(a.Value != 0))
			return
		case dtype.IsUnsigned():
			p.out = strconv.AppendUint(p.out, uint64(a.Value), 10)
		default:
			p.out = strconv.AppendInt(p.out, a.Value, 10)
		}
		if !brief || a.Type != I64 {
			p.typeSuffix(a.Type)
		}
	case FloatAttr:
		start := len(p.out)
		p.element(tensor.FromFloats(DTypeOf(a.Type), a.Value), 0)
		if !brief || a.Type != F64 || p.out[start+1] == 'x' {
			p.typeSuffix(a.Type)
		}
	default:
		p.Attr(attr)
	}
}

func (p *Printer) typeSuffix(t Type) {
	if t != nil {
		p.Text(" : ")
		p.Type(t)
	}
}

// Symbol writes @name.
func (p *Printer) Symbol(name string) {
	for more := true; more; {
		var part string
		part, name, more = strings.Cut(name, nestedSymbol)
		if p.out = appendName(append(p.out, '@'), part); more {
			p.Text("::")
		}
	}
}

// entries writes the chosen entries between open and closing, and reports whether there were any.
func (p *Printer) entries(dict DictAttr, open, closing string, choose func(name string) bool) bool {
	count := 0
	for _, entry := range dict {
		if !choose(entry.Name) {
			continue
		}
		if p.Comma(count); count == 0 {
			p.Text(open)
		}
		count++
		p.out = appendName(p.out, entry.Name)
		if _, unit := entry.Value.(UnitAttr); !unit {
			p.Text(" = ")
			p.Attr(entry.Value)
		}
	}
	if count > 0 {
		p.Text(closing)
	}
	return count > 0
}

// AttrDict writes a space and the op's attributes other than those named, if it has any.
func (p *Printer) AttrDict(op *Op, except ...string) { p.attrsAfter(" {", op, except) }

// KeywordAttrDict is like AttrDict, with the word "attributes" ahead of the dictionary.
func (p *Printer) KeywordAttrDict(op *Op, except ...string) {
	p.attrsAfter(" attributes {", op, except)
}

func (p *Printer) attrsAfter(open string, op *Op, except []string) {
	p.entries(op.Attrs, open, "}", func(name string) bool { return !slices.Contains(except, name) })
}

func isIdentifier(name string) bool {
	bare := name != "" && classes[name[0]]&letter != 0
	for i := 1; bare && i < len(name); i++ {
		bare = classes[name[i]]&wordPart != 0
	}
	return bare
}

// appendName writes an identifier, in quotes if it needs them.
func appendName(out []byte, name string) []byte {
	if isIdentifier(name) {
		return append(out, name...)
	}
	return appendQuoted(out, name)
}

func appendQuoted(out []byte, text string) []byte {
	out = append(out, '"')
	for i := range len(text) {
		switch c := text[i]; {
		case c == '\\':
			out = append(out, c, c)
		case c < ' ' || c > '~' || c == '"':
			out = append(out, '\\', hexDigits[c>>4], hexDigits[c&15])
		default:
			out = append(out, c)
		}
	}
	return append(out, '"')
}

// hexAbove is the number of elements past which a constant prints as its bytes.
const hexAbove = 100

func (p *Printer) dense(a DenseAttr) {
	values, splat := a.values, a.Splat()
	if limit := p.options.ElideAbove; limit > 0 && values.Len() > limit && !splat {
		p.Text("dense_resource<__elided__>")
		return
	}
	p.Text("dense<")
	switch {
	case a.typ.Shape().Len() == 0:
	case splat:
		p.element(values, 0)
	case values.DType() == tensor.Bool: // versions of MLIR differ on whether their bytes are packed
		p.rows(values, a.typ.Shape(), 0)
	case values.Len() > cmp.Or(p.options.HexAbove, hexAbove) && p.options.HexAbove >= 0 && values.DType() != tensor.String:
		p.hex(values)
	default:
		p.rows(values, a.typ.Shape(), 0)
	}
	p.Text(">")
}

// rows writes the part of values that has the given shape and starts at element first, and returns where it ends.
func (p *Printer) rows(values *tensor.Tensor, shape tensor.Shape, first int) int {
	if len(shape) == 0 {
		p.element(values, first)
		return first + 1
	}
	p.Text("[")
	for i := range shape[0] {
		p.Comma(i)
		first = p.rows(values, shape[1:], first)
	}
	p.Text("]")
	return first
}

func (p *Printer) hex(values *tensor.Tensor) {
	data, mask := values.Bytes(), byte(1<<min(values.DType().Bits(), 8)-1)
	p.Text(`"0x`)
	for piece := range slices.Chunk(data, flushAt) {
		out := p.out
		for _, c := range piece {
			out = append(out, hexDigits[c&mask>>4], hexDigits[c&mask&15])
		}
		p.out = out
		p.flushIfFull()
	}
	p.Text(`"`)
}

func (p *Printer) element(values *tensor.Tensor, i int) {
	switch dtype := values.DType(); {
	case dtype == tensor.String:
		p.out = appendQuoted(p.out, tensor.Data[string](values)[i])
	case dtype == tensor.Bool:
		p.out = strconv.AppendBool(p.out, values.Bits(i) != 0)
	case dtype.IsSigned():
		p.out = strconv.AppendInt(p.out, values.Int(i), 10)
	case dtype.IsUnsigned():
		p.out = strconv.AppendUint(p.out, values.Bits(i), 10)
	case dtype.IsComplex():
		parts := complexParts(values)
		p.Text("(")
		p.element(parts, 2*i)
		p.Text(",")
		p.element(parts, 2*i+1)
		p.Text(")")
	default:
		p.out = appendFloat(p.out, values.Float(i), dtype, values.Bits(i))
	}
}
