package ir

import (
	"io"
	"strconv"
	"strings"
)

// PrintOptions choose among the forms of the text. The zero value gives upstream's default.
type PrintOptions struct {
	Generic    bool // no custom syntax
	Locations  bool // each op's loc(…)
	LocalScope bool // locations in place, and not as aliases at the end
	HexAbove   int  // constants with more elements print as their bytes; 0 means 100, and -1 never
	ElideAbove int  // leave out constants with more elements than this, unless it is 0
}

// NamedNodes is a unit attribute of a module whose ops' names are part of its meaning, as a GraphDef's are. They always print.
const NamedNodes = "tf.with_node_names"

// Printer writes MLIR text. Its exported methods are for the hooks of a custom syntax.
type Printer struct {
	options PrintOptions
	w       io.Writer
	err     error
	out     []byte
	indent  int
	named   bool // whether names print even without the Locations option
	names   nameTable
	labels  map[*Block]int
	locs    []Loc
	aliases map[Loc]int
}

// Print writes op, with all that is in it, and a final newline. Two goroutines must not print the same function at once.
func Print(w io.Writer, op *Op, options PrintOptions) error {
	scope := op
	for scope.Parent() != nil && (!scope.Has(Isolated) || scope == op && len(op.operands)+len(op.results) > 0) {
		scope = scope.Parent()
	}
	p := Printer{options: options, w: w, names: nameValues(scope, options.Generic), labels: map[*Block]int{}, aliases: map[Loc]int{}}
	if p.named = op.Bool(NamedNodes); p.named && !options.Locations {
		p.options.LocalScope = true
	}
	p.statement(op)
	p.Text("\n")
	for i, loc := range p.locs {
		p.locAlias(i)
		p.Text(" = loc(")
		p.location(loc)
		p.Text(")\n")
		p.flushIfFull()
	}
	p.flush()
	return p.err
}

// String returns op as text.
func (op *Op) String() string {
	var text strings.Builder
	_ = Print(&text, op, PrintOptions{LocalScope: true}) // a strings.Builder never fails
	return strings.TrimSuffix(text.String(), "\n")
}

const flushAt = 1 << 16

func (p *Printer) flushIfFull() {
	if len(p.out) >= flushAt && p.w != nil {
		p.flush()
	}
}

func (p *Printer) flush() {
	if p.err == nil {
		_, p.err = p.w.Write(p.out)
	}
	p.out = p.out[:0]
}

// Text writes the pieces as they are.
func (p *Printer) Text(pieces ...string) {
	for _, piece := range pieces {
		p.out = append(p.out, piece...)
	}
}

// Comma writes what comes before item i of a list.
func (p *Printer) Comma(i int) { p.out = appendComma(p.out, i) }

// Newline starts a line at the current op's indentation.
func (p *Printer) Newline() {
	p.flushIfFull()
	p.out = append(p.out, '\n')
	for range p.indent {
		p.out = append(p.out, ' ', ' ')
	}
}

// Int writes an integer.
func (p *Printer) Int(n int) { p.out = strconv.AppendInt(p.out, int64(n), 10) }

// IntList writes [a, b, …].
func (p *Printer) IntList(values []int) {
	p.Text("[")
	for i, n := range values {
		p.Comma(i)
		p.Int(n)
	}
	p.Text("]")
}

// Type writes a type.
func (p *Printer) Type(t Type) { p.out = appendType(p.out, t) }

// Values writes the names of values, separated by commas.
func (p *Printer) Values(values []*Value) {
	for i, v := range values {
		p.Comma(i)
		p.Value(v)
	}
}

// TypesOf writes the types of values, separated by commas.
func (p *Printer) TypesOf(values []*Value) {
	for i, v := range values {
		p.out = appendType(appendComma(p.out, i), v.Type)
	}
}

// Arg writes "%name: type".
func (p *Printer) Arg(v *Value) {
	p.Value(v)
	p.Text(": ")
	p.Type(v.Type)
}

// FunctionalType writes (operand types) -> result types.
func (p *Printer) FunctionalType(op *Op) {
	p.Text("(")
	p.TypesOf(op.operands)
	p.Text(") -> ")
	if len(op.results) == 1 {
		p.out = appendResultTypes(p.out, []Type{op.results[0].Type})
	} else {
		p.out = appendResultTypes(p.out, TypesOf(op.results))
	}
}

func (p *Printer) statement(op *Op) {
	p.resultNames(op)
	if op.Def.Syntax == "" || p.options.Generic || !op.fitsSyntax() {
		p.Generic(op)
	} else {
		p.Text(op.shortName())
		p.elements(op, op.Def.derive().syntax)
	}
	if p.options.Locations || p.named && op.Loc.Name != "" {
		p.trailingLoc(op.Loc)
	}
}

// shortName drops the dialect where the op around it makes that the default.
func (op *Op) shortName() string {
	name, parent := op.Name(), op.Parent()
	switch {
	case parent.Is(FuncOp):
		return strings.TrimPrefix(name, "func.")
	case parent == nil || parent.Is(ModuleOp):
		return strings.TrimPrefix(name, "builtin.")
	}
	return name
}

// Generic writes an op from its name on, in the generic form.
func (p *Printer) Generic(op *Op) {
	p.out = appendQuoted(p.out, op.Name())
	p.GenericTail(op)
}

// GenericTail writes what follows the name in the generic form.
func (p *Printer) GenericTail(op *Op) {
	p.Text("(")
	p.Values(op.operands)
	p.Text(")")
	if len(op.successors) > 0 {
		p.Text("[")
		for i, b := range op.successors {
			p.Comma(i)
			p.Label(b)
		}
		p.Text("]")
	}
	p.entries(op.Attrs, " <{", "}>", func(name string) bool { return op.Def.Attr(name) != nil })
	if len(op.regions) > 0 {
		p.Text(" (")
		for i, r := range op.regions {
			p.Comma(i)
			p.Region(r, RegionOptions{labelIfEmpty: true})
		}
		p.Text(")")
	}
	p.entries(op.Attrs, " {", "}", func(name string) bool { return op.Def.Attr(name) == nil })
	p.Text(" : ")
	p.FunctionalType(op)
}

// RegionOptions say what a custom syntax has already shown of a region, or leaves unsaid.
type RegionOptions struct {
	HideArgs, HideTerminator bool
	labelIfEmpty             bool
}

// Region writes {…}.
func (p *Printer) Region(r *Region, options RegionOptions) {
	p.Text("{")
	predecessors := r.predecessors()
	for i, b := range r.blocks {
		if i > 0 {
			p.labels[b] = i
		}
	}
	for i, b := range r.blocks {
		if i > 0 || len(b.args) > 0 && !options.HideArgs || b.first == nil && options.labelIfEmpty {
			p.blockHeader(b)
		}
		if i > 0 {
			p.predecessors(predecessors[b])
		}
		p.indent++
		for op := b.first; op != nil && (op.next != nil || !options.HideTerminator); op = op.next {
			p.Newline()
			p.statement(op)
		}
		p.indent--
	}
	p.Newline()
	p.Text("}")
}

// Label writes the name of a block.
func (p *Printer) Label(b *Block) {
	p.Text("^bb")
	p.Int(p.labels[b])
}

func (p *Printer) blockHeader(b *Block) {
	p.Newline()
	if p.Label(b); len(b.args) > 0 {
		p.Text("(")
		for i, arg := range b.args {
			p.Comma(i)
			p.Arg(arg)
		}
		p.Text(")")
	}
	p.Text(":")
}

func (p *Printer) predecessors(blocks []*Block) {
	switch len(blocks) {
	case 0:
		p.Text("  // no predecessors")
	case 1:
		p.Text("  // pred: ")
	default:
		p.Text("  // ", strconv.Itoa(len(blocks)), " preds: ")
	}
	for i, b := range blocks {
		p.Comma(i)
		p.Label(b)
	}
}

func (p *Printer) trailingLoc(loc Loc) {
	if loc.Name != "" {
		loc = Loc{Name: loc.Name}
	}
	p.Text(" loc(")
	if p.options.LocalScope {
		p.location(loc)
	} else {
		if _, ok := p.aliases[loc]; !ok {
			p.aliases[loc], p.locs = len(p.locs), append(p.locs, loc)
		}
		p.locAlias(p.aliases[loc])
	}
	p.Text(")")
}

func (p *Printer) locAlias(i int) {
	if p.Text("#loc"); i > 0 {
		p.Int(i)
	}
}

func (p *Printer) location(loc Loc) {
	switch {
	case loc.Name != "":
		p.out = appendQuoted(p.out, loc.Name)
	case loc.File != "":
		p.out = appendQuoted(p.out, loc.File)
		p.Text(":", strconv.Itoa(int(loc.Line)), ":", strconv.Itoa(int(loc.Col)))
	default:
		p.Text("unknown")
	}
}
