package ir

import (
	"slices"
	"strings"
)

// builtinHooks are the parts that any Syntax may use, besides <attrs> and <attributes>. Those two bring their own leading space.
var builtinHooks Hooks

var hookStarters = map[string]string{"operands": "%", "symbol": "@", "name": "@", "list": "[", "region": "{"}

func init() {
	builtinHooks = Hooks{
		// The forms of an attribute.
		"attr":   AttrHook((*Parser).Attr, (*Printer).Attr),
		"int":    intHook(I64),
		"i32":    intHook(I32),
		"list":   AttrHook(func(p *Parser) DenseArrayAttr { return I64Array(p.IntList()...) }, func(p *Printer, a DenseArrayAttr) { p.IntList(a.Values.Ints()) }),
		"symbol": AttrHook(func(p *Parser) SymbolAttr { return SymbolAttr(p.Symbol()) }, func(p *Printer, a SymbolAttr) { p.Symbol(string(a)) }),
		"name":   AttrHook(func(p *Parser) StringAttr { return StringAttr(p.Symbol()) }, func(p *Printer, a StringAttr) { p.Symbol(string(a)) }),
		"quoted": AttrHook(func(p *Parser) StringAttr { return StringAttr(p.Quoted()) }, func(p *Printer, a StringAttr) { p.Attr(a) }),
		"typed":  {Parse: parseTypedAttr, Print: func(p *Printer, op *Op, attr string) { p.Attr(op.Attr(attr)) }, Fits: typedAttrFits},

		"operands": {
			Parse:   func(p *Parser, s *OpState, _ string) { p.Operands(s) },
			Print:   func(p *Printer, op *Op, _ string) { p.Values(op.operands) },
			Present: func(op *Op) bool { return len(op.operands) > 0 },
		},
		"types": {
			Parse:   func(p *Parser, s *OpState, _ string) { s.OperandTypes = p.Types() },
			Print:   func(p *Printer, op *Op, _ string) { p.TypesOf(op.operands) },
			Present: func(op *Op) bool { return len(op.operands) > 0 },
		},
		"results": {
			Parse:   func(p *Parser, s *OpState, _ string) { s.Results = p.Types() },
			Print:   func(p *Printer, op *Op, _ string) { p.TypesOf(op.results) },
			Present: func(op *Op) bool { return len(op.results) > 0 },
		},
		"functional": {
			Parse: func(p *Parser, s *OpState, _ string) { p.FunctionalType(s) },
			Print: func(p *Printer, op *Op, _ string) { p.FunctionalType(op) },
		},
		// <same> is the one type of all operands and results, or else the functional type.
		"same": {Parse: parseSameType, Print: printSameType},
		// <same-or-generic> is the whole of " operands {attributes} : type" if there is one type, or else of the generic form.
		"same-or-generic": {Parse: parseSameOrGeneric, Print: printSameOrGeneric},
		// <region> is the op's only region.
		"region": {
			Parse: func(p *Parser, s *OpState, _ string) { p.Region(s) },
			Print: func(p *Printer, op *Op, _ string) { p.Region(op.regions[0], RegionOptions{}) },
		},
	}
}

// AttrHook returns the hook for an attribute of kind A, for use as $name:hook.
func AttrHook[A Attr](parse func(*Parser) A, write func(*Printer, A)) Hook {
	return Hook{
		Parse: func(p *Parser, s *OpState, attr string) { s.Op.SetAttr(attr, parse(p)) },
		Print: func(p *Printer, op *Op, attr string) { write(p, op.Attr(attr).(A)) },
		Fits: func(op *Op, attr string) bool {
			_, ok := op.Attr(attr).(A)
			return ok
		},
	}
}

func intHook(t Type) Hook {
	return AttrHook(func(p *Parser) IntAttr { return IntAttr{int64(p.Int()), t} }, func(p *Printer, a IntAttr) { p.Int(int(a.Value)) })
}

// EnumHook returns the hook that writes #dialect<kind VALUE> as just VALUE.
func EnumHook(dialect, kind string) Hook {
	hook := AttrHook(
		func(p *Parser) DialectAttr { return DialectAttr{Name: dialect, Body: kind + " " + p.Keyword()} },
		func(p *Printer, a DialectAttr) { p.Text(strings.TrimPrefix(a.Body, kind+" ")) })
	hook.Fits = func(op *Op, attr string) bool {
		a, _ := op.Attr(attr).(DialectAttr)
		value, ok := strings.CutPrefix(a.Body, kind+" ")
		return ok && a.Name == dialect && isIdentifier(value)
	}
	return hook
}

// TypeOfAttr returns the type of a number or a constant, or nil.
func TypeOfAttr(attr Attr) Type {
	switch a := attr.(type) {
	case BoolAttr:
		return I1
	case IntAttr:
		return a.Type
	case FloatAttr:
		return a.Type
	case DenseAttr:
		return a.typ
	case DialectAttr:
		return a.Type
	case OpaqueAttr:
		return a.Type
	}
	return nil
}

// parseTypedAttr reads $name:typed, an attribute whose type is that of the op's one result and of all its operands.
func parseTypedAttr(p *Parser, s *OpState, attr string) {
	start := p.pos
	value := p.Attr()
	t := TypeOfAttr(value)
	if t == nil {
		p.failAt(start, "expected an attribute with a type")
	}
	s.Op.SetAttr(attr, value)
	s.setAllTypes(t)
}

func typedAttrFits(op *Op, attr string) bool {
	t := op.onlyType()
	return t != nil && t == TypeOfAttr(op.Attr(attr))
}

func (s *OpState) setAllTypes(t Type) {
	results, _ := s.Op.Def.derive().results.limits()
	start := len(s.types)
	for range len(s.Operands) + results {
		s.types = append(s.types, t)
	}
	middle := start + len(s.Operands)
	s.OperandTypes, s.Results = s.types[start:middle:middle], slices.Clip(s.types[middle:])
}

// onlyType returns the type that all operands and results share, or nil.
func (op *Op) onlyType() (t Type) {
	for _, values := range [...][]*Value{op.results, op.operands} {
		for _, v := range values {
			if t != nil && v.Type != t {
				return nil
			}
			t = v.Type
		}
	}
	return t
}

func parseSameType(p *Parser, s *OpState, _ string) {
	if p.Peek("(") {
		p.FunctionalType(s)
	} else {
		s.setAllTypes(p.Type())
	}
}

func printSameType(p *Printer, op *Op, _ string) {
	t := op.onlyType()
	_, function := t.(FuncType)
	if results, _ := op.Def.derive().results.limits(); t == nil || function || results != len(op.results) {
		p.FunctionalType(op)
	} else {
		p.Type(t)
	}
}

func parseSameOrGeneric(p *Parser, s *OpState, _ string) {
	if p.Peek("(") {
		p.GenericTail(s)
		return
	}
	p.Operands(s)
	p.AttrDict(s)
	p.Expect(":")
	s.setAllTypes(p.Type())
}

func printSameOrGeneric(p *Printer, op *Op, _ string) {
	t := op.onlyType()
	if t == nil {
		p.GenericTail(op)
		return
	}
	p.Text(" ")
	p.Values(op.operands)
	p.AttrDict(op)
	p.typeSuffix(t)
}
