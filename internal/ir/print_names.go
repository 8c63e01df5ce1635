package ir

import (
	"slices"
	"strconv"
)

// valueName is how a value is spelled: %text if it has text, else %number. It stands for size results in a row.
type valueName struct {
	value        *Value
	text         string
	number, size int32
}

// nameTable holds the names of arguments, and of the first result of each group. A value records its own place in it.
type nameTable []valueName

func (table nameTable) find(v *Value) (valueName, bool) {
	if int(v.spelling) < len(table) && table[v.spelling].value == v {
		return table[v.spelling], true
	}
	return valueName{}, false
}

// counters hold the next number for a result, an entry block's argument, and a name that is taken.
type counters struct{ value, arg, conflict int32 }

// namer spells values as upstream does: a region's own values come first, and each region inside it carries on from there.
type namer struct {
	names nameTable
	taken map[string]bool
	added []string
	next  counters
	// unique numbers every value of the file apart and ignores the ops' own names, as the generic form does.
	unique bool
}

func nameValues(root *Op, unique bool) nameTable {
	n := namer{taken: map[string]bool{}, unique: unique}
	n.results(root)
	n.regions(root)
	return n.names
}

func (n *namer) regions(op *Op) {
	for i := len(op.regions) - 1; i >= 0; i-- {
		next, added := n.next, len(n.added)
		n.region(op.regions[i])
		for _, name := range n.added[added:] {
			delete(n.taken, name)
		}
		if n.added = n.added[:added]; !n.unique {
			n.next = next
		}
	}
}

func (n *namer) region(r *Region) {
	var holders []*Op
	for i, b := range r.blocks {
		for _, arg := range b.args {
			switch custom := r.op.Def.ArgName; {
			case custom != "" && !n.unique:
				n.name(arg, custom, 1)
			case i == 0:
				n.name(arg, "arg"+strconv.Itoa(int(n.next.arg)), 1)
				n.next.arg++
			default:
				n.name(arg, "", 1)
			}
		}
		for op := b.first; op != nil; op = op.next {
			if n.results(op); len(op.regions) > 0 {
				holders = append(holders, op)
			}
		}
	}
	for i := len(holders) - 1; i >= 0; i-- {
		n.regions(holders[i])
	}
}

func (n *namer) results(op *Op) {
	switch def, count := op.Def, len(op.results); {
	case count == 0:
	case n.unique || !def.Registered():
		n.name(op.results[0], "", count)
	case def.ResultName != nil:
		n.name(op.results[0], def.ResultName(op), count)
	case len(def.derive().results) > 1 && def.derive().results[0].name != "_" && op.checkCounts() == nil:
		declared := def.derive().results
		for i, g := range declared {
			if start, end := declared.span(i, count, nil); start < end {
				n.name(op.results[start], g.name, end-start)
			}
		}
	default:
		n.name(op.results[0], "", count)
	}
}

func (n *namer) name(v *Value, text string, size int) {
	if len(n.names) == cap(n.names) { // append would grow a large table by only a quarter
		n.names = slices.Grow(n.names, len(n.names))
	}
	if v.spelling = int32(len(n.names)); text == "" {
		n.names = append(n.names, valueName{value: v, number: n.next.value, size: int32(size)})
		n.next.value++
		return
	}
	for base := text; n.taken[text]; n.next.conflict++ {
		text = base + "_" + strconv.Itoa(int(n.next.conflict))
	}
	n.taken[text], n.added = true, append(n.added, text)
	n.names = append(n.names, valueName{value: v, text: text, size: int32(size)})
}

func (name valueName) appendTo(out []byte) []byte {
	if out = append(out, '%'); name.text != "" {
		return append(out, name.text...)
	}
	return strconv.AppendInt(out, int64(name.number), 10)
}

// Value writes the name of a value.
func (p *Printer) Value(v *Value) {
	name, ok := p.names.find(v)
	first := v.index
	if !ok && v.op != nil && first > 0 {
		// One declared group starts at 0, which saves searching back through a long list of results.
		if name, ok = p.names.find(v.op.results[0]); ok && name.size > first {
			first = 0
		} else {
			for ok = false; !ok && first > 0; name, ok = p.names.find(v.op.results[first]) {
				first--
			}
		}
	}
	if !ok {
		p.Text("<<UNKNOWN SSA VALUE>>")
		return
	}
	if p.out = name.appendTo(p.out); name.size > 1 {
		p.out = strconv.AppendInt(append(p.out, '#'), int64(v.index-first), 10)
	}
}

func (p *Printer) resultNames(op *Op) {
	for i := 0; i < len(op.results); {
		name, _ := p.names.find(op.results[i])
		if p.out = name.appendTo(appendComma(p.out, i)); name.size > 1 {
			p.out = strconv.AppendInt(append(p.out, ':'), int64(name.size), 10)
		}
		i += int(name.size)
	}
	if len(op.results) > 0 {
		p.Text(" = ")
	}
}
