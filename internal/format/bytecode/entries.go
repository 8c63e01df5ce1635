package bytecode

import (
	"fmt"

	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// entry is an attribute, a location or a type. It is decoded on first use.
type entry struct {
	dialect string
	encoded stream
	textual bool

	attr ir.Attr
	typ  ir.Type
	loc  *ir.Loc
	cost int // its size with every entry that it refers to written out
}

func (r *reader) locateEntries(sizes, data *stream) {
	attrs, types := data.bounded(sizes.uint()), data.bounded(sizes.uint())
	var all []*entry
	for len(sizes.data) > 0 {
		dialect := at(sizes, "dialect", r.dialects, sizes.uint())
		for range sizes.count() {
			size, custom := sizes.flagged()
			all = append(all, &entry{dialect: dialect, encoded: data.take(size), textual: !custom})
		}
	}
	if len(all) != attrs+types {
		sizes.damaged("%d attributes and types are listed, not %d", len(all), attrs+types)
	}
	r.attrs, r.types = all[:attrs], all[attrs:]
}

// use decodes an entry unless it is done, and charges for its size.
func (r *reader) use(e *entry, done bool, decode func(s *stream)) {
	if !done {
		outer, s := r.cost, e.encoded
		r.descend()
		r.cost = 1
		decode(&s)
		e.cost, r.cost = r.cost, outer
		r.depth--
	}
	r.cost += e.cost
	r.spend(e.cost)
}

func (r *reader) attr(s *stream) ir.Attr { return r.attrAt(s, s.uint()) }

func (r *reader) attrAt(s *stream, index uint64) ir.Attr {
	e := at(s, "attribute", r.attrs, index)
	r.use(e, e.attr != nil, func(s *stream) {
		switch {
		case e.textual:
			parse(s, func(p *ir.Parser) { e.attr = p.Attr() })
		case e.dialect == "vhlo":
			e.attr = r.vhloAttr(s)
		case e.dialect == "builtin":
			e.attr = r.builtinAttr(s)
		default: // such as a sharding, which means nothing on one device
			e.attr = ir.UnitAttr{}
		}
	})
	return e.attr
}

func (r *reader) typ(s *stream) ir.Type { return r.typeAt(s, s.uint()) }

func (r *reader) typeList(s *stream) []ir.Type { return list(s, func() ir.Type { return r.typ(s) }) }

func (r *reader) typeAt(s *stream, index uint64) ir.Type {
	e := at(s, "type", r.types, index)
	r.use(e, e.typ != nil, func(s *stream) {
		switch {
		case e.textual:
			parse(s, func(p *ir.Parser) { e.typ = p.Type() })
		case e.dialect == "vhlo":
			e.typ = r.vhloType(s)
		case e.dialect == "builtin":
			e.typ = r.builtinType(s)
		default:
			fail.With("the types of dialect %q are not supported: write a portable artifact", e.dialect)
		}
	})
	return e.typ
}

func parse(s *stream, read func(p *ir.Parser)) {
	if err := ir.ParseText(s.terminated(), read); err != nil {
		s.damaged("%v", err)
	}
}

// location keeps the outermost name and the innermost place.
func (r *reader) location(from *stream) ir.Loc {
	const callSite, point, fused, fusedWithMetadata, named, span = 10, 11, 12, 13, 14, 22
	e := at(from, "location", r.attrs, from.uint())
	if e.loc == nil && !e.textual {
		s, loc := e.encoded, new(ir.Loc)
		e.loc = loc
		r.descend()
		switch kind := s.uint(); kind {
		case callSite:
			*loc = r.location(&s)
		case fused, fusedWithMetadata:
			if s.count() > 0 {
				*loc = r.location(&s)
			}
		case named:
			name := r.text(&s)
			*loc = r.location(&s)
			loc.Name = name
		case point, span:
			if loc.File = r.text(&s); kind == point || s.count() >= 2 {
				loc.Line, loc.Col = int32(s.uint()), int32(s.uint())
			}
		}
		r.depth--
	}
	if e.loc == nil {
		return ir.Loc{}
	}
	return *e.loc
}

func (r *reader) text(s *stream) string {
	text, ok := r.attr(s).(ir.StringAttr)
	if !ok {
		s.damaged("expected a string")
	}
	return string(text)
}

func (r *reader) array(s *stream) ir.ArrayAttr { return list(s, func() ir.Attr { return r.attr(s) }) }

func (r *reader) dict(s *stream) ir.DictAttr {
	attrs := ir.Attrs{}
	for range s.count() {
		name := r.text(s)
		attrs[name] = r.attr(s)
	}
	return attrs.Dict()
}

// number reads a type and a value of it.
func (r *reader) number(s *stream) ir.Attr {
	typ := r.typ(s)
	dtype := ir.DTypeOf(typ)
	if _, ok := typ.(ir.ScalarType); !ok || dtype.IsComplex() || dtype == tensor.String {
		s.damaged("%v is not a type of number", typ)
	}
	value := tensor.New(dtype)
	if dtype.Bits() <= 8 {
		value.SetBits(0, uint64(s.byte()))
	} else {
		value.SetBits(0, uint64(s.int()))
	}
	switch {
	case dtype == tensor.Bool:
		return ir.BoolAttr(value.Int(0) != 0)
	case dtype.IsFloat():
		return ir.FloatAttr{Value: value.Float(0), Type: typ}
	}
	return ir.IntAttr{Value: value.Int(0), Type: typ}
}

func (r *reader) dense(s *stream) ir.DenseAttr {
	typ, ok := r.typ(s).(ir.TensorType)
	if !ok || !typ.Static() || typ.Shape().Len() > ir.MaxElements {
		s.damaged("a constant has a type that is not a static tensor of at most %d elements", ir.MaxElements)
	}
	values, err := ir.RawElements(typ, s.blob().data)
	if err != nil {
		s.damaged("%v", err)
	}
	return ir.DenseOf(typ, values)
}

func (r *reader) tensorType(s *stream, encoded bool) ir.Type {
	if encoded { // bounds on dynamic extents, which running does not need
		s.uint()
	}
	shape := list(s, func() int { return int(max(s.int(), ir.Dynamic)) })
	r.cost += len(shape)
	return ir.Tensor(r.elementType(s), shape...)
}

func (r *reader) elementType(s *stream) ir.Type {
	elem := r.typ(s)
	if _, nested := elem.(ir.TensorType); nested || ir.DTypeOf(elem) == tensor.Invalid {
		fail.With("tensors of %v are not supported", elem)
	}
	return elem
}

func (r *reader) complexType(s *stream) ir.Type {
	if r.typ(s) == ir.F64 {
		return ir.Scalar(tensor.Complex128)
	}
	return ir.Scalar(tensor.Complex64)
}

// builtinAttr reads those that an artifact's module and locations use.
func (r *reader) builtinAttr(s *stream) ir.Attr {
	switch code := s.uint(); code {
	case 0:
		return r.array(s)
	case 1:
		return r.dict(s)
	case 2, 3:
		return ir.StringAttr(at(s, "string", r.strings, s.uint()))
	case 4:
		return ir.SymbolAttr(r.text(s))
	case 6:
		return ir.TypeAttr{Type: r.typ(s)}
	case 7:
		return ir.UnitAttr{}
	case 8, 9:
		return r.number(s)
	case 18:
		return r.dense(s)
	default:
		fail.With("builtin attributes of kind %d are not supported", code)
		return nil
	}
}

func (r *reader) builtinType(s *stream) (typ ir.Type) {
	switch code := s.uint(); code {
	case 0:
		form := s.uint()
		name := fmt.Sprintf("%si%d\x00", [...]string{"", "s", "u", "?"}[form&3], form>>2)
		parse(&stream{[]byte(name), s.offset}, func(p *ir.Parser) { typ = p.Type() })
	case 1:
		typ = ir.Index
	case 2:
		typ = ir.Func(r.typeList(s), r.typeList(s))
	case 3, 4, 5, 6:
		typ = ir.Scalar([...]tensor.DType{tensor.BFloat16, tensor.Float16, tensor.Float32, tensor.Float64}[code-3])
	case 9:
		typ = r.complexType(s)
	case 13, 14:
		typ = r.tensorType(s, code == 14)
	default:
		fail.With("builtin types of kind %d are not supported", code)
	}
	return typ
}
