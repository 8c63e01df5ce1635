package ir

import "strings"

// laterLoc is a location whose alias is defined further down the file.
type laterLoc struct {
	op    *Op
	alias string
	pos   int
}

// trailingLoc reads loc(…) if it comes next, and gives it to op unless that is nil.
func (p *Parser) trailingLoc(op *Op) {
	if !p.Accept("loc") {
		return
	}
	p.Expect("(")
	if start := p.pos; p.next() == '#' {
		p.laterLocs = append(p.laterLocs, laterLoc{op, p.sigilName(), start})
	} else {
		op.relocate(p.location())
	}
	p.Expect(")")
}

// relocate keeps the op's place in the text being parsed unless loc names another.
func (op *Op) relocate(loc Loc) {
	switch {
	case op == nil:
	case loc.File == "":
		op.Loc.Name = loc.Name
	default:
		op.Loc = loc
	}
}

func (p *Parser) resolveLocs() {
	for _, later := range p.laterLocs {
		loc, ok := p.locAliases[later.alias]
		if !ok {
			p.failAt(later.pos, "operation location alias was never defined")
		}
		later.op.relocate(loc)
	}
}

// location reads any of MLIR's locations, and keeps of it the name and the first place in a file.
func (p *Parser) location() (loc Loc) {
	p.enter()
	defer p.leave()
	switch {
	case p.next() == '#':
		return p.locAliases[p.sigilName()]
	case p.Accept("unknown"):
		return loc
	case p.Accept("callsite"):
		p.Expect("(")
		loc = p.location()
		p.Expect("at")
		p.location()
		p.Expect(")")
		return loc
	case p.Accept("fused"):
		return p.fusedLocation()
	}
	text := p.Quoted()
	if p.Accept(":") {
		return p.fileLocation(text)
	}
	if p.Accept("(") {
		loc = p.location()
		p.Expect(")")
	}
	loc.Name = text
	return loc
}

func (p *Parser) fileLocation(file string) Loc {
	loc := Loc{File: file, Line: int32(p.Int())}
	if p.Accept(":") {
		loc.Col = int32(p.Int())
	}
	if p.Accept("to") {
		if !p.Peek(":") {
			p.Int()
		}
		p.Expect(":")
		p.Int()
	}
	return loc
}

// maxFusedName stops aliases of aliases from doubling a name without end.
const maxFusedName = 1 << 12

// fusedLocation joins the names with ";". One that ends in ":" is TensorFlow's note of an op's type, not a name.
func (p *Parser) fusedLocation() (loc Loc) {
	if p.next() == '<' {
		p.Bracketed()
	}
	var names []string
	size := 0
	p.List("[", "]", func() {
		part := p.location()
		if part.Name != "" && !strings.HasSuffix(part.Name, ":") && (size == 0 || size+len(part.Name) < maxFusedName) {
			names, size = append(names, part.Name), size+len(part.Name)
		}
		if loc.File == "" {
			loc = part
		}
	})
	loc.Name = strings.Join(names, ";")
	return loc
}
