package ir

import "strconv"

// Ref is a value's name as it stands in the text, before its type is known.
type Ref struct {
	name       string
	index, pos int
}

type label struct {
	name  string
	pos   int
	block *Block
}

// forward stands in for a value that is used ahead of its definition.
type forward struct {
	Ref
	value *Value
}

// scope holds the names that the current region can see.
type scope struct {
	values   map[string][]*Value
	forwards map[string][]forward
	isolated bool
	defined  []string // what to forget at the end of a region that shares the maps of its parent
	labels   map[string]label
}

func (p *Parser) openRegion(isolated bool) (outer scope) {
	outer = p.scope
	p.scope = scope{values: outer.values, forwards: outer.forwards, isolated: isolated}
	if isolated {
		p.values, p.forwards = map[string][]*Value{}, map[string][]forward{}
	}
	return outer
}

func (p *Parser) closeRegion(outer scope) {
	first, fault := len(p.text), ""
	for _, each := range p.labels {
		if each.block.region == nil && each.pos < first {
			first, fault = each.pos, "reference to an undefined block "+each.name
		}
	}
	if p.isolated {
		for _, uses := range p.forwards {
			if uses[0].pos < first {
				first, fault = uses[0].pos, "use of undeclared SSA value name "+uses[0].name
			}
		}
	}
	if fault != "" {
		p.failAt(first, "%s", fault)
	}
	for _, name := range p.defined {
		delete(p.values, name)
	}
	p.scope = outer
}

// sigilName reads a name together with the %, ^, # or ! before it.
func (p *Parser) sigilName() string {
	end := p.skip(p.pos+1, valuePart)
	if p.at(end-1) == '-' && p.at(end) == '>' {
		end--
	}
	if end == p.pos+1 {
		p.Failf("expected a name after '%c'", p.next())
	}
	return p.take(end)
}

func (p *Parser) label() label {
	if p.next() != '^' {
		p.expected("block name")
	}
	start := p.pos
	name := p.sigilName()
	if p.labels == nil {
		p.labels = map[string]label{}
	}
	if p.labels[name].block == nil {
		p.labels[name] = label{name, start, new(Block)}
	}
	return p.labels[name]
}

func (p *Parser) valueName() Ref {
	if p.next() != '%' {
		p.expected("SSA operand")
	}
	start := p.pos
	return Ref{name: p.sigilName(), pos: start}
}

// Operand reads %name or %name#index.
func (p *Parser) Operand() Ref {
	ref := p.valueName()
	if p.next() == '#' {
		index, err := strconv.ParseUint(p.sigilName()[1:], 10, 31)
		if err != nil {
			p.failAt(ref.pos, "invalid SSA value result number")
		}
		ref.index = int(index)
	}
	return ref
}

// Operands reads any number of operands, separated by commas, into s. It leaves a comma that no operand follows.
func (p *Parser) Operands(s *OpState) {
	for p.next() == '%' {
		s.Operands = append(s.Operands, p.Operand())
		if pos, end := p.pos, p.end; !p.Accept(",") || p.next() != '%' {
			p.pos, p.end = pos, end
			return
		}
	}
}

func (p *Parser) resolve(ref Ref, t Type) *Value {
	if values, ok := p.values[ref.name]; ok {
		return p.choose(values, ref, t)
	}
	v := &Value{Type: t}
	p.forwards[ref.name] = append(p.forwards[ref.name], forward{ref, v})
	return v
}

func (p *Parser) choose(values []*Value, ref Ref, t Type) *Value {
	if ref.index >= len(values) {
		p.failAt(ref.pos, "reference to invalid result number")
	}
	v := values[ref.index]
	if v.Type != t {
		p.failAt(ref.pos, "use of value '%s' expects different type than prior uses: '%v' vs '%v'", ref.name, t, v.Type)
	}
	return v
}

func (p *Parser) define(ref Ref, values []*Value) {
	count := len(p.values)
	if p.values[ref.name] = values; len(p.values) == count {
		p.failAt(ref.pos, "redefinition of SSA value '%s'", ref.name)
	}
	if !p.isolated {
		p.defined = append(p.defined, ref.name)
	}
	if len(p.forwards) > 0 {
		for _, use := range p.forwards[ref.name] {
			use.value.ReplaceUses(p.choose(values, use.Ref, use.value.Type))
		}
		delete(p.forwards, ref.name)
	}
}
