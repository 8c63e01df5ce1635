// Package kernel generates machine code for one layer at one size. A generator is pure: specification in, bytes out.
//
// Every extent and stride is a constant of the code, so a kernel has exact tails and takes nothing but addresses.
package kernel

import (
	"errors"
	"slices"

	"github.com/quern-ml/quern/internal/kernel/expr"
	"github.com/quern-ml/quern/internal/kernel/isa"
	"github.com/quern-ml/quern/tensor"
)

// Operand is memory that a kernel walks.
type Operand struct {
	// Type is Float32, Int32, Int16, Int8 or Uint8. In a Map, Invalid means that every operand is plain bytes.
	Type tensor.DType
	// Strides are in bytes, one for each axis of the nest. Along the lane axis it is the element's size, or 0.
	Strides []int
	// Offsets, if set, gives the place of each entry along the axis Indexed, in bytes from the first entry, and replaces that stride.
	Offsets []int
	Indexed int
}

// Nest is a box of work: any position axes, the lane axis that vectors run along, and the Depth axes that are reduced.
type Nest struct {
	Extents  []int
	Depth    int
	Operands []Operand
	// Epilogue runs once for each result, and stores it.
	Epilogue *expr.Graph
}

// LaneAxis returns the index of the lane axis.
func (n *Nest) LaneAxis() int { return len(n.Extents) - n.Depth - 1 }

// A Generator is a kind of kernel: Map, Transpose, Reduce, Product, Balance or Depthwise.
type Generator interface {
	generate(g *generator)
	identify(k *key)
}

// Slack is how far past an operand's end a Product or a Depthwise of integers, or with unpacked weights, may read.
const Slack = 64

func generate(target *isa.Target, a isa.Assembler, kind Generator, nest Nest) (code []byte, err error) {
	defer func() {
		if failure := recover(); failure != nil {
			if err, _ = failure.(error); !errors.Is(err, isa.ErrTooLarge) {
				panic(failure)
			}
		}
	}()
	if len(nest.Operands) > isa.MaxArguments {
		return nil, isa.ErrTooLarge
	}
	g := &generator{Assembler: a, Nest: nest, target: target, lanes: target.Lanes}
	g.Extents, g.Operands = slices.Clone(nest.Extents), slices.Clone(nest.Operands)
	g.at = make([]int, len(nest.Operands))
	for i := range g.Operands {
		g.Operands[i].Strides = slices.Clone(g.Operands[i].Strides)
		g.Argument(isa.Ptr(i), i)
	}
	g.free = make([]isa.Vec, 0, target.Vectors)
	for v := target.Vectors - 1; v >= 0; v-- {
		g.free = append(g.free, isa.Vec(v))
	}
	kind.generate(g)
	return g.Finish(), nil
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
