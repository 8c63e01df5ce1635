package tf

import (
	"math"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
)

var quantizeRules = single{
	"FakeQuantWithMinMaxArgs": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		least, greatest := c.Like(in[0], op.Float("min")), c.Like(in[0], op.Float("max"))
		return compose.FakeQuant(&c.Builder, in[0], least, greatest, op.Int("num_bits"), op.Bool("narrow_range"))
	},
	"FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return compose.FakeQuant(&c.Builder, in[0], in[1], in[2], op.Int("num_bits"), op.Bool("narrow_range"))
	},
	"QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4": quantizeAndDequantize,
	"Dequantize": dequantize,
}

func dequantize(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	x, least, greatest := c.Convert(in[0], in[1].DType()), in[1], in[2]
	if axis := op.Int("axis"); axis >= 0 {
		least, greatest = compose.Along(&c.Builder, least, axis, x.Rank()), compose.Along(&c.Builder, greatest, axis, x.Rank())
	}
	lowest, highest := in[0].DType().Range()
	first, final := float64(lowest), float64(highest)
	if op.Str("mode") == "SCALED" {
		scale := c.Div(greatest, c.Like(x, final))
		if first < 0 && op.Bool("narrow_range") {
			first++
		}
		if first < 0 {
			scale = c.Max(scale, c.Div(least, c.Like(x, first)))
		}
		return asResult(c, op, 0, c.Mul(x, scale))
	}
	scale := c.Div(c.Sub(greatest, least), c.Like(x, final-first))
	if op.Str("mode") == "MIN_FIRST" {
		onGrid := c.Mul(c.Unary(core.RoundAway, c.Div(least, scale)), scale)
		least = c.Select(c.Binary(core.Equal, least, greatest), least, onGrid)
	}
	return asResult(c, op, 0, c.Add(c.Mul(c.Sub(x, c.Like(x, first)), scale), least))
}

// quantizeAndDequantize uses no zero point: one scale makes the whole range fit.
func quantizeAndDequantize(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	x, bits := in[0], op.Int("num_bits")
	if len(in) > 3 {
		bits = c.KnownInt(in[3])
	}
	first, final := 0.0, math.Ldexp(1, bits)-1
	if op.Bool("signed_input") {
		if first, final = -math.Ldexp(1, bits-1), math.Ldexp(1, bits-1)-1; op.Bool("narrow_range") {
			first++
		}
	}
	least, greatest := quantizedRange(c, op, in)
	scaleFor := func(step float64, end *ir.Value) *ir.Value {
		sameSide := c.Binary(core.Greater, c.Mul(end, c.Like(x, step)), c.Like(x, 0))
		return c.Select(sameSide, c.Div(c.Like(x, step), end), c.Like(x, math.MaxFloat32))
	}
	scale := c.Min(scaleFor(first, least), scaleFor(final, greatest))
	steps := compose.Clamp(&c.Builder, c.Mul(x, scale), first, final)
	if op.Str("round_mode") == "HALF_UP" {
		return c.Div(c.Unary(core.Floor, c.Add(steps, c.Like(x, 0.5))), scale)
	}
	return c.Div(c.Unary(core.RoundEven, steps), scale)
}

func quantizedRange(c *lower.Context, op *ir.Op, in []*ir.Value) (least, greatest *ir.Value) {
	x, axis := in[0], op.Int("axis")
	switch given := op.Bool("range_given"); {
	case given && axis >= 0:
		return compose.Along(&c.Builder, in[1], axis, x.Rank()), compose.Along(&c.Builder, in[2], axis, x.Rank())
	case given:
		return in[1], in[2]
	}
	var others []int
	for other := range x.Rank() {
		if other != axis {
			others = append(others, other)
		}
	}
	return c.Reduce(core.Min, x, others...), c.Reduce(core.Max, x, others...)
}
