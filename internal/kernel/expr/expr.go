// Package expr is the elementwise arithmetic inside a kernel, as data: a whole elementwise kernel, or another kernel's epilogue.
// Every value is a float32. Narrow integers are exact in that form, and a bool is 0 or 1. Only an int32 keeps its own bits.
package expr

import (
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/kernel/isa"
)

// Ref names a node of a Graph.
type Ref int16

// Kind says what a Node does.
type Kind uint8

// The kinds. The last five are the isa.Assembler methods of the same names.
const (
	Const Kind = iota
	Load
	LaneNumber
	Sum // the value that the kernel has accumulated
	Unary
	Binary
	MulAdd
	Select
	Lookup
)

// Node is one value.
type Node struct {
	Kind Kind
	Op   isa.Op
	// Idle marks an upper clamp that saturation makes needless, since the value is below 2³¹.
	Idle   bool
	Args   [4]Ref
	Bits   uint32 // of a Const
	Access Access // of a Load
	Table  *[]uint32
}

// Access is a place in one of a kernel's operands: Offset bytes past the current element.
type Access struct{ Operand, Offset int }

var arity = [...]int{Unary: 1, Binary: 2, MulAdd: 3, Select: 4, Lookup: 1}

// Inputs returns the nodes that n reads.
func (n *Node) Inputs() []Ref { return n.Args[:arity[n.Kind]] }

// Store writes a value. An integer operand takes it as isa.Narrowing says.
type Store struct {
	Value  Ref
	Access Access
	Flip   bool
	Table  *[256]byte
}

// Graph is a set of values and of stores. Equal nodes are one node.
type Graph struct {
	Nodes  []Node
	Stores []Store
	// Scales says that the target has isa.Fraction and isa.Scale.
	Scales bool
}

func (g *Graph) add(n Node) Ref {
	if i := slices.Index(g.Nodes, n); i >= 0 {
		return Ref(i)
	}
	g.Nodes = append(g.Nodes, n)
	return Ref(len(g.Nodes) - 1)
}

// Const returns a constant.
func (g *Graph) Const(x float32) Ref { return g.Bits(math.Float32bits(x)) }

// Bits returns the constant with the given bit pattern.
func (g *Graph) Bits(bits uint32) Ref { return g.add(Node{Kind: Const, Bits: bits}) }

// Constant returns the value of a Const node.
func (g *Graph) Constant(x Ref) (float32, bool) {
	return math.Float32frombits(g.Nodes[x].Bits), g.Nodes[x].Kind == Const
}

// Load returns an operand's element.
func (g *Graph) Load(at Access) Ref { return g.add(Node{Kind: Load, Access: at}) }

// LaneNumber returns 0, 1, 2 … across a vector.
func (g *Graph) LaneNumber() Ref { return g.add(Node{Kind: LaneNumber}) }

// Sum returns what the kernel has accumulated.
func (g *Graph) Sum() Ref { return g.add(Node{Kind: Sum}) }

// Unary applies an op with one operand.
func (g *Graph) Unary(op isa.Op, x Ref) Ref { return g.add(Node{Kind: Unary, Op: op, Args: [4]Ref{x}}) }

// Binary applies an op with two operands.
func (g *Graph) Binary(op isa.Op, x, y Ref) Ref {
	if op == isa.Max || op == isa.Min {
		bound := map[isa.Op]isa.Op{isa.Max: isa.AtLeast, isa.Min: isa.AtMost}[op]
		if c, ok := g.Constant(y); ok && !math.IsNaN(float64(c)) {
			op, x, y = bound, y, x
		} else if c, ok := g.Constant(x); ok && !math.IsNaN(float64(c)) {
			op = bound
		}
	}
	return g.add(Node{Kind: Binary, Op: op, Args: [4]Ref{x, y}})
}

// Add returns x + y.
func (g *Graph) Add(x, y Ref) Ref { return g.Binary(isa.Add, x, y) }

// Sub returns x − y.
func (g *Graph) Sub(x, y Ref) Ref { return g.Binary(isa.Sub, x, y) }

// Mul returns x × y.
func (g *Graph) Mul(x, y Ref) Ref { return g.Binary(isa.Mul, x, y) }

// Div returns x ÷ y.
func (g *Graph) Div(x, y Ref) Ref { return g.Binary(isa.Div, x, y) }

// MulAdd returns x×y + z, rounded once.
func (g *Graph) MulAdd(x, y, z Ref) Ref { return g.add(Node{Kind: MulAdd, Args: [4]Ref{x, y, z}}) }

// Plus returns x + c, or x itself for 0.
func (g *Graph) Plus(x Ref, c float32) Ref {
	if c == 0 {
		return x
	}
	return g.Add(x, g.Const(c))
}

// Select returns yes where x compares so with y, and no elsewhere.
func (g *Graph) Select(compare isa.Op, x, y, yes, no Ref) Ref {
	return g.add(Node{Kind: Select, Op: compare, Args: [4]Ref{x, y, yes, no}})
}

// Compare returns a bool.
func (g *Graph) Compare(compare isa.Op, x, y Ref) Ref {
	return g.Select(compare, x, y, g.Const(1), g.Const(0))
}

// If returns yes where a bool holds, and no elsewhere.
func (g *Graph) If(condition, yes, no Ref) Ref {
	if c := g.Nodes[condition]; c.Kind == Select && c.Args[2] == g.Const(1) && c.Args[3] == g.Const(0) {
		return g.Select(c.Op, c.Args[0], c.Args[1], yes, no)
	}
	return g.Select(isa.Equal, condition, g.Const(0), no, yes)
}

// Lookup returns the entry at an int32 index modulo the table's length, which is a power of two.
func (g *Graph) Lookup(index Ref, table *[]uint32) Ref {
	return g.add(Node{Kind: Lookup, Args: [4]Ref{index}, Table: table})
}

// Clamp limits x to a range, and keeps NaN.
func (g *Graph) Clamp(x Ref, least, greatest float32) Ref {
	return g.Binary(isa.AtLeast, g.Const(least), g.Binary(isa.AtMost, g.Const(greatest), x))
}

// Saturate rounds x to an integer in a range. bounded promises that x is below 2³¹.
func (g *Graph) Saturate(x Ref, least, greatest float32, bounded bool) Ref {
	upper := g.add(Node{Kind: Binary, Op: isa.AtMost, Idle: bounded, Args: [4]Ref{g.Const(greatest), x}})
	return g.Unary(isa.RoundEven, g.Binary(isa.AtLeast, g.Const(least), upper))
}

// Unsaturated returns a cheaper value that is the same as x once it is rounded and saturated to a range.
func (g *Graph) Unsaturated(x Ref, least, greatest float32) Ref {
	round := g.Nodes[x]
	if round.Kind != Unary || round.Op != isa.RoundEven {
		return x
	}
	lower := g.Nodes[round.Args[0]]
	if lower.Kind != Binary || lower.Op != isa.AtLeast {
		return round.Args[0]
	}
	x = lower.Args[1]
	if upper := g.Nodes[x]; upper.Idle {
		if c, _ := g.Constant(upper.Args[0]); c >= greatest {
			x = upper.Args[1]
		}
	}
	if c, ok := g.Constant(lower.Args[0]); !ok || c > least {
		x = g.Binary(isa.AtLeast, lower.Args[0], x)
	}
	return x
}
