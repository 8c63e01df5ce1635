package ir

import (
	"strings"
	"sync"
)

// OpDef is the one declaration of an op. The parser, printer and verifier all derive from it.
type OpDef struct {
	Name string
	// Operands and Results are names, separated by spaces. "name?" is optional and "name..." is variadic.
	// In text, several results take these names unless the first is "_".
	Operands, Results string
	// Attrs lists the inherent attributes, which print as properties.
	Attrs      []AttrDef
	Regions    int // or AnyRegions
	Successors int
	Traits     Trait
	// Syntax is the custom form of what follows the op's name; see syntax.go. Without one the op has only the generic form.
	Syntax string
	// Hooks holds the parts of Syntax that are not built in.
	Hooks Hooks
	// ResultName, if set, names the first result in text, as in %cst.
	ResultName func(op *Op) string
	// ArgName, if set, names the arguments of the op's regions in text, in place of %arg0, %arg1, ….
	ArgName string
	// Verify checks what the fields above cannot say.
	Verify func(op *Op) error

	derived *derived // nil unless a dialect declared the op
}

// AnyRegions is the Regions of an op that has any number.
const AnyRegions = -1

// derived is worked out from a declaration on first use, so that declaring an op costs little at start-up.
type derived struct {
	once              sync.Once
	operands, results groups
	syntax            []element
}

func (d *OpDef) derive() *derived {
	d.derived.once.Do(func() {
		d.derived.operands, d.derived.results = groupsOf(d.Operands), groupsOf(d.Results)
		d.derived.syntax = compileSyntax(d)
	})
	return d.derived
}

// AttrDef declares an inherent attribute.
type AttrDef struct {
	Name     string
	Default  Attr // what Op.Attr returns when the op has none
	Optional bool
}

// DeclareAttrs reads declarations separated by spaces: "name" is required, "name?" is optional, and "name=text"
// has the default that literal makes of the text. A list with no defaults needs no literal.
func DeclareAttrs(list string, literal func(text string) Attr) []AttrDef {
	var defs []AttrDef
	for field := range strings.FieldsSeq(list) {
		name, text, hasDefault := strings.Cut(field, "=")
		var def AttrDef
		if def.Name, def.Optional = strings.CutSuffix(name, "?"); hasDefault {
			def.Default = literal(text)
		}
		defs = append(defs, def)
	}
	return defs
}

// Trait is a set of facts about every op of a kind.
type Trait uint32

// The traits.
const (
	Pure           Trait = 1 << iota // no side effect: it can be merged, moved and, if unused, removed
	Terminator                       // ends a block
	Commutative                      // its two operands can be swapped
	Isolated                         // its regions use no value from outside
	Constant                         // its "value" attribute is its result
	Elementwise                      // each result element depends only on the operands' elements at that place
	Transparent                      // has just the side effects of the ops in its regions
	NoTerminator                     // its blocks need not end with a terminator
	Graph                            // its regions may use a value ahead of its definition
	HoldsConstants                   // constants in its regions are gathered at their top, and not moved further out
)

var registry = map[string]*OpDef{}

// Register declares ops. A dialect calls it from init.
func Register(defs ...OpDef) {
	for i := range defs {
		def := &defs[i]
		if registry[def.Name] != nil {
			panic("ir: " + def.Name + " is declared twice")
		}
		def.derived = new(derived)
		registry[def.Name] = def
	}
}

// Lookup returns an op's declaration. An unknown name gets a blank one that is not Registered.
func Lookup(name string) *OpDef {
	if def := registry[name]; def != nil {
		return def
	}
	return &OpDef{Name: name}
}

// Registered reports whether a dialect declared the op.
func (d *OpDef) Registered() bool { return d.derived != nil }

// Dialect returns the part of the name before the first dot.
func (d *OpDef) Dialect() string {
	dialect, _, _ := strings.Cut(d.Name, ".")
	return dialect
}

// Attr returns the declaration of an inherent attribute, or nil.
func (d *OpDef) Attr(name string) *AttrDef {
	for i := range d.Attrs {
		if d.Attrs[i].Name == name {
			return &d.Attrs[i]
		}
	}
	return nil
}

// ByName expands a table whose keys list op names, separated by spaces, and gives each name the prefix.
func ByName[T any](prefix string, rows map[string]T) map[string]T {
	table := map[string]T{}
	for names, row := range rows {
		for name := range strings.FieldsSeq(names) {
			table[prefix+name] = row
		}
	}
	return table
}
