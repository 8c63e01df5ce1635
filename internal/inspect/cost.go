package inspect

import (
	"fmt"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// Cost is the size and the work of a model, or of a part of it.
type Cost struct {
	// MultiplyAdds counts those of convolutions, matrix products and recurrent cells, as they are written.
	MultiplyAdds int64 `json:"multiply_adds"`
	// Parameters counts the real numbers in constants, and WeightBytes the bytes of all constants.
	Parameters  int64 `json:"parameters"`
	WeightBytes int64 `json:"weight_bytes"`
}

func (c Cost) plus(other Cost) Cost {
	return Cost{c.MultiplyAdds + other.MultiplyAdds, c.Parameters + other.Parameters, c.WeightBytes + other.WeightBytes}
}

// Tensor is a tensor's type.
type Tensor struct {
	Type string `json:"type"`
	// Shape has -1 for an open extent, and is nil if the rank is not known.
	Shape tensor.Shape `json:"shape"`
	// Scales counts the scales of a quantized tensor. If there is one, Scale and ZeroPoint are set.
	Scales    int     `json:"scales,omitempty"`
	Scale     float64 `json:"scale,omitempty"`
	ZeroPoint *int64  `json:"zero_point,omitempty"`
}

func tensorOf(v *ir.Value) Tensor {
	t := Tensor{Type: v.DType().String()}
	if v.DType() == tensor.Invalid {
		t.Type = "handle"
	}
	if v.Rank() >= 0 {
		t.Shape = append(tensor.Shape{}, v.Shape()...)
	}
	if q, ok := v.Quant(); ok {
		if t.Scales = len(q.Scales()); t.Scales == 1 {
			t.Scale, t.ZeroPoint = q.Scale(), new(q.Zero())
		}
	}
	return t
}

func (t Tensor) String() string {
	if t.Shape == nil {
		return t.Type + "[…]"
	}
	return t.Type + t.Shape.String()
}

// Quantization says how the tensor is quantized, or is "".
func (t Tensor) Quantization() string {
	switch t.Scales {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf("scale %.6g, zero point %d", t.Scale, *t.ZeroPoint)
	}
	return fmt.Sprint(t.Scales, " scales")
}

// elements takes an open extent as 1.
func elements(shape tensor.Shape) int64 {
	n := int64(1)
	for _, extent := range shape {
		if extent != ir.Dynamic {
			n *= int64(extent)
		}
	}
	return n
}

func isWeight(v *ir.Value) bool {
	_, constant := v.Dense()
	return constant && (v.IsQuantized() || v.DType().IsFloat()) && !v.Op().Bool(tfl.IsVariable)
}

func weightsOf(op *ir.Op) (weights *Tensor) {
	for _, v := range op.Operands() {
		if expanded := v.From("tfl.dequantize"); expanded != nil {
			v = expanded.Operand(0)
		}
		if isWeight(v) && (weights == nil || elements(v.Shape()) > elements(weights.Shape)) {
			weights = new(tensorOf(v))
		}
	}
	return weights
}

// constants holds the first byte of each constant that has been counted, since tensors can share a buffer.
type constants map[*byte]bool

func (counted constants) cost(op *ir.Op) Cost {
	c := Cost{MultiplyAdds: multiplyAdds(op)}
	for _, v := range op.Operands() {
		dense, ok := v.Dense()
		if !ok || v.Op().Bool(tfl.IsVariable) || len(dense.Stored().Bytes()) == 0 || counted[&dense.Stored().Bytes()[0]] {
			continue
		}
		counted[&dense.Stored().Bytes()[0]] = true
		if c.WeightBytes += (elements(v.Shape())*int64(v.DType().Bits()) + 7) / 8; isWeight(v) {
			c.Parameters += elements(v.Shape())
		}
	}
	return c
}

// axes returns the product of the extents from one axis up to another; a negative axis counts from the end.
func axes(v *ir.Value, from, to int) int64 {
	shape := v.Shape()
	place := func(axis int) int {
		if axis < 0 {
			axis += len(shape)
		}
		return min(max(axis, 0), len(shape))
	}
	return elements(shape[place(from):max(place(from), place(to))])
}

func multiplyAdds(op *ir.Op) int64 {
	if len(op.Operands()) < 2 || len(op.Results()) == 0 {
		return 0
	}
	const end = 1 << 8
	x, weights, outputs := op.Operand(0), op.Operand(1), elements(op.Result(0).Shape())
	switch {
	case op.Is("tfl.conv_2d", "tfl.fully_connected"):
		return outputs * axes(weights, 1, end)
	case op.Is("tfl.depthwise_conv_2d", "tfl.conv_3d"):
		return outputs * axes(weights, 0, -1)
	case op.Is("tfl.transpose_conv", "tfl.conv_3d_transpose"):
		return axes(op.Operand(2), 0, -1) * elements(weights.Shape())
	case op.Is("tfl.batch_matmul") && op.Bool("adj_x"):
		return outputs * axes(x, -2, -1)
	case op.Is("tfl.batch_matmul"):
		return outputs * axes(x, -1, end)
	case tfl.StateOperands(op) != nil: // each step multiplies by every matrix
		var perStep int64
		for i, v := range op.Operands()[1:] {
			if v.Rank() == 2 && !slices.Contains(tfl.StateOperands(op), i+1) {
				perStep += elements(v.Shape())
			}
		}
		return axes(x, 0, -1) * perStep
	}
	return 0
}

// Amount writes a count with three digits and an SI prefix, before a unit that may be "".
func Amount(n int64, unit string) string {
	x, prefixes := float64(n), []string{"", "k", "M", "G", "T", "P", "E"}
	for x >= 999.5 {
		x, prefixes = x/1000, prefixes[1:]
	}
	if unit = prefixes[0] + unit; unit != "" {
		unit = " " + unit
	}
	return fmt.Sprintf("%.3g%s", x, unit)
}
