package ir

import (
	"slices"
	"strconv"
	"strings"

	"github.com/quern-ml/quern/tensor"
)

// Attr reads an attribute.
func (p *Parser) Attr() Attr {
	p.enter()
	attr := p.anyAttr()
	p.leave()
	return attr
}

func (p *Parser) anyAttr() Attr {
	switch c := p.next(); {
	case c == '"':
		text := p.Quoted()
		p.optionalType()
		return StringAttr(text)
	case c == '[':
		array := ArrayAttr{}
		p.List("[", "]", func() { array = append(array, p.Attr()) })
		return array
	case c == '{':
		return p.Dict()
	case c == '@':
		path := []string{p.Symbol()}
		for p.Accept("::") {
			path = append(path, p.Symbol())
		}
		return SymbolAttr(strings.Join(path, nestedSymbol))
	case c == '#':
		return p.dialectAttr()
	case c == '-' || classes[c]&digit != 0:
		return p.numberAttr()
	case p.Accept("true"):
		return BoolAttr(true)
	case p.Accept("false"):
		return BoolAttr(false)
	case p.Accept("unit"):
		return UnitAttr{}
	case p.Peek("dense"):
		return p.dense()
	case p.Accept("array"):
		return p.denseArray()
	case p.Accept("loc"):
		return OpaqueAttr{Text: "loc(" + p.Bracketed() + ")"}
	case p.Peek("sparse"), p.Peek("dense_resource"), p.Peek("affine_map"), p.Peek("affine_set"), p.Peek("strided"):
		return OpaqueAttr{p.Keyword() + "<" + p.Bracketed() + ">", p.optionalType()}
	case c != '(' && c != '!' && classes[c]&letter == 0:
		p.expected("attribute value")
	}
	return TypeAttr{p.Type()}
}

// nestedSymbol joins the parts of a reference into a nested module.
const nestedSymbol = "::@"

func (p *Parser) optionalType() Type {
	if p.Accept(":") {
		return p.Type()
	}
	return nil
}

// Dict reads {name = value, …}.
func (p *Parser) Dict() DictAttr {
	start := p.pos
	entries := make(DictAttr, 0, 16)
	p.List("{", "}", func() {
		entry := NamedAttr{p.keywordOrString(), UnitAttr{}}
		if entry.Name == "" {
			p.Failf("expected valid attribute name")
		}
		if p.Accept("=") {
			entry.Value = p.Attr()
		}
		entries = append(entries, entry)
	})
	return p.sorted(start, append(DictAttr{}, entries...))
}

func (p *Parser) sorted(pos int, dict DictAttr) DictAttr {
	slices.SortFunc(dict, func(a, b NamedAttr) int { return strings.Compare(a.Name, b.Name) })
	for i := 1; i < len(dict); i++ {
		if dict[i].Name == dict[i-1].Name {
			p.failAt(pos, "duplicate key '%s' in dictionary attribute", dict[i].Name)
		}
	}
	return dict
}

func (p *Parser) attrAlias() {
	name := p.sigilName()
	p.Expect("=")
	if start := p.pos; p.Accept("loc") {
		p.Expect("(")
		p.locAliases[name] = p.location()
		p.Expect(")")
		p.attrAliases[name] = OpaqueAttr{Text: p.text[start:p.end]}
		return
	}
	p.measureAlias(name, func() { p.attrAliases[name] = p.Attr() })
}

// aliasSize is how long and how deep an alias's text would be with the aliases in it written out.
type aliasSize struct{ length, depth int }

// maxAliasGrowth is how much longer than the whole file one alias may become when it is written out.
const maxAliasGrowth = 1 << 20

// measureAlias reads a definition, and refuses aliases of aliases that grow exponentially or nest too deeply.
func (p *Parser) measureAlias(name string, read func()) {
	start := p.pos
	p.expanded = aliasSize{}
	read()
	p.expanded.length += p.end - start
	if p.expanded.length > len(p.text)+maxAliasGrowth || p.expanded.depth > MaxNesting {
		p.failAt(start, "alias %s expands past the limit of size or nesting", name)
	}
	p.aliasSizes[name] = p.expanded
}

func (p *Parser) expand(alias string) {
	size := p.aliasSizes[alias]
	p.expanded = aliasSize{p.expanded.length + size.length, max(p.expanded.depth, p.depth+size.depth)}
}

func (p *Parser) dialectAttr() Attr {
	start := p.pos
	name := p.sigilName()
	if p.next() == '<' {
		return DialectAttr{name[1:], p.Bracketed(), p.optionalType()}
	}
	if dialect, rest, ok := strings.Cut(name[1:], "."); ok { // #a.b is short for #a<b>
		return DialectAttr{dialect, rest, p.optionalType()}
	}
	attr := p.attrAliases[name]
	if attr == nil {
		p.failAt(start, "undefined symbol alias id '%s'", name[1:])
	}
	p.expand(name)
	return attr
}

func (p *Parser) numberAttr() Attr {
	start := p.pos
	text, fraction := p.number()
	t := p.optionalType()
	if t == nil && fraction {
		t = scalarTypes["f64"]
	} else if t == nil {
		t = scalarTypes["i64"]
	}
	scalar, _ := t.(ScalarType)
	switch dtype := scalar.dtype; {
	case dtype == tensor.Bool:
		return BoolAttr(p.integer(start, text, dtype) != 0)
	case dtype.IsUnsigned():
		return IntAttr{p.integer(start, text, dtype), t}
	case dtype.IsSigned():
		spare := 64 - dtype.Bits()
		return IntAttr{p.integer(start, text, dtype) << spare >> spare, t}
	case !dtype.IsFloat():
		p.failAt(start, "a number is not valid for type '%v'", t)
	}
	cell := tensor.New(scalar.dtype)
	p.setFloat(cell, 0, start, text)
	return FloatAttr{cell.Float(0), t}
}

// integer converts a literal. A signless type takes the values of both its signed and unsigned readings.
func (p *Parser) integer(pos int, text string, dtype tensor.DType) int64 {
	size, negative, err := magnitude(text)
	switch bits := dtype.Bits(); {
	case err != nil && strings.Contains(text, "."):
		p.failAt(pos, "expected an integer, but found a floating-point value")
	case err != nil, bits < 64 && size >= 1<<bits, negative && (size > 1<<(bits-1) || dtype.IsUnsigned()):
		p.failAt(pos, "integer constant out of range for %v", Scalar(dtype))
	case negative:
		return -int64(size)
	}
	return int64(size)
}

// setFloat stores a literal, which is a bit pattern if it is hexadecimal.
func (p *Parser) setFloat(t *tensor.Tensor, i, pos int, text string) {
	if strings.Contains(text, "x") {
		bits, negative, err := magnitude(text)
		if width := t.DType().Bits(); err != nil || negative || width < 64 && bits >= 1<<width {
			p.failAt(pos, "hexadecimal float constant out of range for type")
		}
		t.SetBits(i, bits)
		return
	}
	value, err := strconv.ParseFloat(text, 64)
	if err != nil && value == 0 { // one that is out of range has become an infinity, as upstream's does
		p.failAt(pos, "invalid floating-point value")
	}
	t.SetFloat(i, value)
}

func (p *Parser) float() float64 {
	start, cell := p.pos, tensor.New(tensor.Float64)
	text, _ := p.number()
	p.setFloat(cell, 0, start, text)
	return cell.Float(0)
}
