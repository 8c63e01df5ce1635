package tfquant

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/quant"
	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/ir"
	passquant "github.com/quern-ml/quern/internal/pass/quant"
)

// Method is a way to calibrate, as an aggregator records it.
type Method struct {
	Number, Bins                 int
	MinPercentile, MaxPercentile float64
}

const histogramBins = 512

// Methods has the methods by TensorFlow's names for them.
var Methods = map[string]Method{
	"MIN_MAX":                     {Number: 1},
	"AVERAGE_MIN_MAX":             {Number: 2},
	"HISTOGRAM_PERCENTILE":        {3, histogramBins, 0.001, 99.999},
	"HISTOGRAM_MSE_BRUTEFORCE":    {Number: 4, Bins: histogramBins},
	"HISTOGRAM_MSE_MAX_FREQUENCY": {Number: 5, Bins: histogramBins},
	"HISTOGRAM_MSE_SYMMETRIC":     {Number: 6, Bins: histogramBins},
}

// layerName returns the function that op calls, if that is a layer whose activations are to be quantized.
func layerName(op *ir.Op) string {
	if method := op.Str("_quantization_method"); op.Str(traitAttr) != quantizable || method != "" && !strings.HasPrefix(method, "static_range_ptq") {
		return ""
	}
	return cmp.Or(op.Str("f"), op.Str("_original_entry_function"), op.Str("_entry_function"))
}

// InsertAggregators measures each real operand and result of each outlined layer, once.
func InsertAggregators(module *ir.Op, method Method) {
	for _, op := range slices.Backward(module.Inside()) {
		name := layerName(op)
		if name == "" {
			continue
		}
		for i, v := range op.Operands() {
			method.aggregate(v, fmt.Sprintf("%s_arg_%d", name, i), op)
		}
		for i, v := range op.Results() {
			if i > 0 {
				name = fmt.Sprintf("%s_%d", layerName(op), i)
			}
			method.aggregate(v, name, op)
		}
	}
}

func (m Method) aggregate(v *ir.Value, id string, layer *ir.Op) {
	measured := v.From(tf.Aggregator) != nil || v.OnlyUser().Is(tf.Aggregator)
	// The result of a layer is measured under that layer's name.
	if !passquant.IsReal(v) || passquant.IsRealConst(v) || measured || v.Op() != nil && v.Op() != layer && layerName(v.Op()) != "" {
		return
	}
	uses := slices.Clone(v.Uses())
	results := []ir.Type{v.Type, ir.Tensor(ir.F32), ir.Tensor(ir.F32), ir.Tensor(ir.I64, m.Bins)}
	b := passquant.Behind(v)
	for op := v.Block().First(); v.Op() == nil && op.Has(ir.Constant); op = op.Next() {
		b = ir.After(op) // constants lead their block
	}
	aggregator := b.Op(tf.Aggregator, results, ir.Attrs{
		"id":                 ir.StringAttr(fmt.Sprintf("%s_calibration_method_%d", id, m.Number)),
		"calibration_method": ir.I32Attr(m.Number),
		"num_bins":           ir.I32Attr(m.Bins),
		"min_percentile":     ir.F32Attr(m.MinPercentile),
		"max_percentile":     ir.F32Attr(m.MaxPercentile),
	}, v)
	for _, use := range uses {
		use.Op.SetOperand(use.Index, aggregator.Result(0))
	}
}

// AggregatorsToStats replaces each aggregator by the statistics that it was given, or by nothing if it has none.
func AggregatorsToStats(module *ir.Op) error {
	for _, op := range module.Inside() {
		if !op.Is(tf.Aggregator) {
			continue
		}
		v := op.Operand(0)
		if op.Attr("min") != nil && op.Attr("max") != nil {
			stats := quant.StatsAttr(quant.Range{Min: op.Float("min"), Max: op.Float("max")})
			v = ir.Before(op).Value(quant.TFStats, v.Type, ir.Attrs{"layerStats": stats}, v)
		}
		if op.Result(0).ReplaceUses(v); !op.Used() {
			op.Erase()
		}
	}
	return nil
}
