package ir

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"unsafe"
)

// Parser reads MLIR text. Its exported methods are for the hooks of a custom syntax; they end the parse on an error.
type Parser struct {
	scanner
	scope

	typeAliases  map[string]Type
	attrAliases  map[string]Attr
	aliasSizes   map[string]aliasSize
	expanded     aliasSize       // of the alias being defined
	tensorTypes  map[string]Type // by spelling
	lastSpelling string
	lastType     Type
	undeclared   map[string]*OpDef
	locAliases   map[string]Loc
	laterLocs    []laterLoc
	states       []*OpState // spare, to save allocating one for each op
}

// OpState is an op that is being parsed. Attributes and regions go straight into Op.
type OpState struct {
	Op           *Op
	Operands     []Ref
	OperandTypes []Type
	Results      []Type

	types []Type // room that FunctionalType reuses
}

// Parse reads a module, wrapping the ops in one if the text has none around them. It does not verify.
// The result shares memory with text, which must not change afterwards.
func Parse(name string, text []byte) (*Op, error) { return ParseAt(name, 1, text) }

// ParseAt is Parse for a piece of a file that starts at the given line.
func ParseAt(name string, line int, text []byte) (module *Op, err error) {
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	p := newParser(name, unsafe.String(unsafe.SliceData(text), len(text)))
	p.line = line
	err = p.run(func() { module = p.file() })
	return module, err
}

// ParseText runs read on a fragment, such as the Body of a DialectAttr, which it must consume.
func ParseText(text string, read func(p *Parser)) error {
	p := newParser("", text)
	return p.run(func() {
		if read(p); p.pos < len(text) {
			p.Failf("unexpected text %.20q", text[p.pos:])
		}
	})
}

func newParser(name, text string) *Parser {
	return &Parser{
		scanner:     scanner{file: name, text: text, line: 1},
		typeAliases: map[string]Type{}, attrAliases: map[string]Attr{}, tensorTypes: map[string]Type{},
		undeclared: map[string]*OpDef{}, locAliases: map[string]Loc{}, aliasSizes: map[string]aliasSize{},
	}
}

func (p *Parser) run(read func()) (err error) {
	defer func() {
		switch fault := recover().(type) {
		case nil:
		case *Error:
			err = fault
		default:
			panic(fault)
		}
	}()
	p.take(0)
	read()
	return nil
}

func (p *Parser) file() *Op {
	module := NewModule()
	module.Loc = Loc{File: p.scanner.file, Line: int32(p.line), Col: 1}
	body := module.Body()
	outer := p.openRegion(true)
	for p.pos < len(p.text) {
		switch {
		case p.next() == '#':
			p.attrAlias()
		case p.next() == '!':
			name := p.sigilName()
			p.Expect("=")
			p.measureAlias(name, func() { p.typeAliases[name] = p.Type() })
		case p.Accept("{-#"):
			p.resources(module)
		default:
			p.statement(body)
		}
	}
	p.closeRegion(outer)
	p.resolveLocs()
	if only := body.first; only == body.last && only.Is(ModuleOp) {
		only.Detach()
		return only
	}
	return module
}

// statement reads an op with the names of its results.
func (p *Parser) statement(b *Block) {
	type binding struct {
		Ref
		count int
	}
	start, total := p.pos, 0
	bindings := make([]binding, 0, 4)
	for more := p.next() == '%'; more; {
		each := binding{p.valueName(), 1}
		if p.Accept(":") {
			if each.count = p.Int(); each.count < 1 || each.count > len(p.text) {
				p.failAt(each.pos, "expected named operation to have at least 1 result")
			}
		}
		bindings, total = append(bindings, each), total+each.count
		if more = p.Accept(","); !more {
			p.Expect("=")
		}
	}
	results := p.Op(b).results
	if total != 0 && total != len(results) {
		p.failAt(start, "operation defines %d results but was provided %d to bind", len(results), total)
	}
	for _, each := range bindings {
		p.define(each.Ref, results[:each.count])
		results = results[each.count:]
	}
}

// Op reads an op from its name on, in either form, and appends it to b.
func (p *Parser) Op(b *Block) *Op {
	p.enter()
	start := p.pos
	s := p.newState()
	op := s.Op
	op.Loc = p.locate(start)
	if p.next() == '"' {
		p.generic(s)
	} else {
		op.Def = p.customDef()
		p.elements(s, op.Def.derive().syntax)
	}
	if len(s.Operands) != len(s.OperandTypes) {
		p.failAt(start, "expected %d operand types but had %d", len(s.Operands), len(s.OperandTypes))
	}
	op.allocate(len(s.Operands), s.Results)
	for i, ref := range s.Operands {
		op.linkOperand(i, p.resolve(ref, s.OperandTypes[i]))
	}
	p.trailingLoc(op)
	b.Append(op)
	p.states = append(p.states, s)
	p.leave()
	return op
}

func (p *Parser) newState() *OpState {
	if len(p.states) == 0 {
		return &OpState{Op: new(Op)}
	}
	s := p.states[len(p.states)-1]
	p.states = p.states[:len(p.states)-1]
	*s = OpState{Op: new(Op), Operands: s.Operands[:0], types: s.types[:0]}
	return s
}

func (p *Parser) customDef() *OpDef {
	start := p.pos
	if classes[p.next()]&letter == 0 {
		p.Failf("expected operation name in quotes")
	}
	name := p.Keyword()
	def := registry[name]
	if !strings.Contains(name, ".") {
		if def = registry["func."+name]; def == nil {
			def = registry["builtin."+name]
		}
	}
	if def == nil {
		p.failAt(start, "custom op '%s' is unknown", name)
	} else if def.Syntax == "" {
		p.failAt(start, "custom op '%s' has no custom assembly form", name)
	}
	return def
}

func (p *Parser) generic(s *OpState) {
	op := s.Op
	name := p.Quoted()
	if name == "" {
		p.Failf("empty operation name is invalid")
	}
	if op.Def = registry[name]; op.Def == nil {
		if op.Def = p.undeclared[name]; op.Def == nil {
			op.Def = Lookup(name)
			p.undeclared[name] = op.Def
		}
	}
	p.GenericTail(s)
}

// GenericTail reads what follows the name in the generic form.
func (p *Parser) GenericTail(s *OpState) {
	op := s.Op
	p.List("(", ")", func() { s.Operands = append(s.Operands, p.Operand()) })
	if p.next() == '[' {
		p.List("[", "]", func() { p.Successor(s) })
	}
	if p.Accept("<") {
		op.Attrs = p.Dict()
		p.Expect(">")
		if !op.Def.Registered() { // a declaration of its own remembers which attributes are properties
			op.Def = &OpDef{Name: op.Name()}
			for _, entry := range op.Attrs {
				op.Def.Attrs = append(op.Def.Attrs, AttrDef{Name: entry.Name, Optional: true})
			}
		}
	}
	if p.next() == '(' {
		p.List("(", ")", func() { p.Region(s) })
	}
	p.AttrDict(s)
	p.Expect(":")
	p.FunctionalType(s)
}

// Successor reads ^name as a block to which the op may branch.
func (p *Parser) Successor(s *OpState) { s.Op.successors = append(s.Op.successors, p.label().block) }

// FunctionalType reads (operand types) -> result types.
func (p *Parser) FunctionalType(s *OpState) {
	if p.next() != '(' {
		p.expected("function type")
	}
	start := len(s.types)
	s.types = p.appendResultTypes(s.types)
	middle := len(s.types)
	p.Expect("->")
	s.types = p.appendResultTypes(s.types)
	s.OperandTypes, s.Results = s.types[start:middle:middle], slices.Clip(s.types[middle:])
}

// AttrDict reads a dictionary, if one comes next, into the op's attributes.
func (p *Parser) AttrDict(s *OpState) {
	if p.next() != '{' {
		return
	}
	if start := p.pos; s.Op.Attrs == nil {
		s.Op.Attrs = p.Dict()
	} else {
		s.Op.Attrs = p.sorted(start, append(p.Dict(), s.Op.Attrs...))
	}
}

// Arg is a region's argument that a custom syntax names ahead of the region.
type Arg struct {
	Ref
	Type  Type
	Attrs DictAttr
}

// Arg reads "%name: type", with any attributes and location.
func (p *Parser) Arg() Arg {
	arg := Arg{Ref: p.valueName()}
	p.Expect(":")
	if arg.Type = p.Type(); p.next() == '{' {
		arg.Attrs = p.Dict()
	}
	p.trailingLoc(nil)
	return arg
}

// Region reads {…} as a new region of the op. Any args become the arguments of its entry block.
func (p *Parser) Region(s *OpState, args ...Arg) *Region {
	region := s.Op.AddRegion()
	p.Expect("{")
	outer := p.openRegion(s.Op.Has(Isolated))
	var b *Block
	if len(args) > 0 && p.next() == '^' {
		p.Failf("invalid block name in region with named arguments")
	} else if len(args) > 0 || p.next() != '^' && p.next() != '}' {
		b = region.AddBlock()
	}
	for _, arg := range args {
		p.define(arg.Ref, []*Value{b.AddArg(arg.Type)})
	}
	for !p.Accept("}") {
		switch {
		case p.next() == '^':
			b = p.blockHeader(region)
		case p.pos == len(p.text):
			p.expected("'}'")
		default:
			p.statement(b)
		}
	}
	p.closeRegion(outer)
	return region
}

// TerminatedRegion reads a region of one block, which it returns. It adds the terminator if the text leaves it out.
func (p *Parser) TerminatedRegion(s *OpState, terminator string, args ...Arg) *Block {
	region := p.Region(s, args...)
	if len(region.blocks) > 1 {
		panic(&Error{s.Op.Loc, errors.New("expects a single block region")})
	} else if len(region.blocks) == 0 {
		region.AddBlock()
	}
	b := region.Entry()
	if b.last == nil || !b.last.Has(Terminator) {
		b.Append(NewOp(terminator, s.Op.Loc, nil, nil, nil))
	}
	return b
}

func (p *Parser) blockHeader(region *Region) *Block {
	start := p.pos
	label := p.label()
	b := label.block
	if b.region != nil {
		p.failAt(start, "redefinition of block '%s'", label.name)
	}
	b.region, region.blocks = region, append(region.blocks, b)
	if p.next() == '(' {
		p.List("(", ")", func() {
			arg := p.Arg()
			p.define(arg.Ref, []*Value{b.AddArg(arg.Type)})
		})
	}
	p.Expect(":")
	return b
}
