// Package quant declares the quant, quantfork and quantization ops, and turns ranges of real numbers into quantized types.
package quant

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// The two spellings of the op that records a value's range: TFLite's passes use the first, TensorFlow's the second.
const (
	Stats   = "quantfork.stats"
	TFStats = "quantization.stats"
)

func init() {
	for _, dialect := range []string{"quant", "quantfork", "quantization"} {
		for _, cast := range []string{"qcast", "dcast", "scast"} {
			ir.Register(ir.OpDef{Name: dialect + "." + cast, Operands: "input", Results: "result", Traits: ir.Pure})
		}
	}
	for _, name := range []string{Stats, TFStats} {
		ir.Register(ir.OpDef{
			Name: name, Operands: "arg", Results: "result", Verify: verifyStats,
			Attrs: []ir.AttrDef{{Name: "layerStats"}, {Name: "axisStats", Optional: true}, {Name: "axis", Optional: true}},
		})
	}
}

func verifyStats(op *ir.Op) error {
	pairs := func(name string, rank int) bool {
		dense, ok := op.Attr(name).(ir.DenseAttr)
		return ok && dense.Stored().DType().IsFloat() && dense.Type().Rank() == rank && dense.Type().Shape()[rank-1] == 2
	}
	switch {
	case !pairs("layerStats", 1):
		return op.Errorf("layerStats must be two floating-point numbers")
	case op.Attr("axisStats") != nil && (!pairs("axisStats", 2) || op.Attr("axis") == nil):
		return op.Errorf("axisStats must be floating-point pairs, with an axis")
	}
	return nil
}

// StatsAttr returns a range as the layerStats attribute.
func StatsAttr(r Range) ir.DenseAttr {
	return ir.Dense(tensor.FromFloats(tensor.Float32, r.Min, r.Max))
}

// LayerStats returns the range of a whole tensor that a stats op records.
func LayerStats(op *ir.Op) Range { return statsRanges(op, "layerStats")[0] }

// AxisStats returns the ranges along a stats op's axis, or nil.
func AxisStats(op *ir.Op) []Range { return statsRanges(op, "axisStats") }

func statsRanges(op *ir.Op, name string) []Range {
	dense, ok := op.Attr(name).(ir.DenseAttr)
	if !ok {
		return nil
	}
	ends := dense.Tensor().Floats()
	ranges := make([]Range, len(ends)/2)
	for i := range ranges {
		ranges[i] = Range{ends[2*i], ends[2*i+1]}
	}
	return ranges
}

const calibrated = "!quant.calibrated"

// Calibrated returns the element type of float32 values that lie in a range.
func Calibrated(r Range) ir.Type {
	return ir.NamedType{Name: calibrated, Body: fmt.Sprintf("f32<%.9e:%.9e>", r.Min, r.Max)}
}

// CalibratedRange returns the range of a type that Calibrated describes.
func CalibratedRange(t ir.Type) (Range, bool) {
	named, _ := t.(ir.NamedType)
	_, text, _ := strings.Cut(named.Body, "<")
	low, high, _ := strings.Cut(strings.TrimRight(text, "> "), ":")
	least, lowErr := strconv.ParseFloat(strings.TrimSpace(low), 64)
	greatest, highErr := strconv.ParseFloat(strings.TrimSpace(high), 64)
	return Range{least, greatest}, named.Name == calibrated && lowErr == nil && highErr == nil
}
