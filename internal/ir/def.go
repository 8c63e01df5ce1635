package ir

import "strings"

// OpDef is the one declaration of an op. The parser, printer and verifier all derive from it.
type OpDef struct {
	Name string
	// Operands and Results are names, separated by spaces. "name?" is optional and "name..." is variadic.
	Operands, Results string
	// Attrs lists the inherent attributes, which print as properties.
	Attrs   []AttrDef
	Regions int
	Traits  Trait
	// Verify checks what the fields above cannot say.
	Verify func(op *Op) error
	// Infer returns the result types that follow from the operands and attributes, or nil if it cannot tell.
	Infer func(op *Op) []Type

	registered bool
}

// AttrDef declares an inherent attribute.
type AttrDef struct {
	Name     string
	Default  Attr // what Op.Attr returns when the op has none
	Optional bool
}

// Trait is a set of facts about every op of a kind.
type Trait uint32

// The traits.
const (
	Pure        Trait = 1 << iota // no side effect: it can be merged, moved and, if unused, removed
	Terminator                    // ends a block
	Commutative                   // its two operands can be swapped
	Isolated                      // its regions use no value from outside
	Constant                      // its "value" attribute is its result
	Elementwise                   // each result element depends only on the operands' elements at that place
	Transparent                   // has just the side effects of the ops in its regions
)

var registry = map[string]*OpDef{}

// Register declares ops. A dialect calls it from init.
func Register(defs ...OpDef) {
	for i := range defs {
		def := &defs[i]
		if registry[def.Name] != nil {
			panic("ir: " + def.Name + " is declared twice")
		}
		def.registered = true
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
func (d *OpDef) Registered() bool { return d.registered }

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
