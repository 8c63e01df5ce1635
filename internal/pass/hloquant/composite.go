package hloquant

import (
	"math"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/quant"
	hlo "github.com/quern-ml/quern/internal/dialect/stablehlo"
	"github.com/quern-ml/quern/internal/ir"
	passquant "github.com/quern-ml/quern/internal/pass/quant"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

const (
	quantizeOp   = "stablehlo.uniform_quantize"
	dequantizeOp = "stablehlo.uniform_dequantize"
)

// quantizeComposites quantizes each lifted call whose activations all have statistics. The others become plain calls in float.
func quantizeComposites(module *ir.Op, perChannel bool) error {
	var rounded []*ir.Op
	for _, op := range module.Inside() {
		if value, ok := op.Attr("value").(ir.DenseAttr); ok && op.Is("tf.Const", "arith.constant") && value.Type() == op.Result(0).Type && op.Result(0).DType() != tensor.String {
			op.Replace(ir.Before(op).Constant(hlo.Constant, value))
		} else if op.Is(quant.TFStats, quant.Stats) && passquant.IsReal(op.Operand(0)) {
			if !quant.LayerStats(op).Finite() {
				return op.Errorf("has a range that is not finite")
			}
			b, x := ir.Before(op), op.Operand(0)
			restored := b.Op(dequantizeOp, []ir.Type{x.Type}, nil, requantized(b, x, passquant.ActivationType(tensor.Int8, ir.PerTensor, quant.LayerStats(op))))
			op.Replace(restored.Result(0))
			rounded = append(rounded, restored)
		}
	}
	symbols, replaced := ir.NewSymbolTable(module), map[*ir.Op]bool{}
	for _, call := range liftedCalls(module) {
		if fn := symbols.Get(call.Str(entryAttr)); fn.Is(ir.FuncOp) && quantizeCall(call, fn, symbols, perChannel) {
			replaced[fn] = true
		}
	}
	for _, op := range rounded { // what stays in float has no need to be rounded
		if source := op.Operand(0).From(quantizeOp); source != nil {
			op.Replace(source.Operand(0))
		}
	}
	for _, call := range liftedCalls(module) {
		delete(replaced, symbols.Get(call.Str(entryAttr)))
	}
	for fn := range replaced {
		fn.Erase()
	}
	rewrite.EraseDead(module)
	return plainCalls(module)
}

func requantized(b *ir.Builder, x *ir.Value, t ir.QuantType) *ir.Value {
	return b.Value(quantizeOp, x.Tensor().WithElem(t), nil, x)
}

// composite is a call on its way to quantized types.
type composite struct {
	call       *ir.Op
	body       *ir.Block   // of a copy of its function
	operands   []*ir.Value // quantized where they have statistics; constants are still float
	types      []ir.Type   // the element type that each operand gets
	result     ir.QuantType
	perChannel bool
}

func quantizeCall(call, fn *ir.Op, symbols *ir.SymbolTable, perChannel bool) bool {
	if !strings.HasPrefix(call.Str(methodAttr), "static_range_ptq") || len(call.Results()) != 1 || !call.Result(0).OnlyUser().Is(quantizeOp) ||
		fn.Body() == nil || fn.Signature() != ir.Func(ir.TypesOf(call.Operands()), ir.TypesOf(call.Results())) {
		return false
	}
	output, copied := call.Result(0).OnlyUser(), fn.Clone(ir.Mapping{})
	c := composite{call: call, body: copied.Body(), perChannel: perChannel}
	c.result, _ = output.Result(0).Quant()
	for _, v := range call.Operands() {
		if v.From(dequantizeOp) != nil {
			v = v.Op().Operand(0)
		} else if passquant.IsReal(v) && (!passquant.IsRealConst(v) || !quant.Extent(tensor.Data[float32](v.Const())).Finite()) {
			return false
		}
		c.operands, c.types = append(c.operands, v), append(c.types, v.Elem())
	}
	if !c.quantizeLayer() && !c.quantizeSingleOp() {
		return false
	}
	for i, v := range c.operands {
		if t, ok := c.types[i].(ir.QuantType); ok && passquant.IsRealConst(v) {
			c.operands[i] = ir.Before(v.Op()).Value(hlo.Constant, v.Tensor().WithElem(t), ir.Attrs{"value": ir.Dense(quant.Quantize(v.Const(), t))})
		}
		c.body.Arg(i).Type = c.operands[i].Type
	}
	copied.SetAttr("sym_name", ir.StringAttr("quantized_"+strings.TrimPrefix(fn.Symbol(), "composite_")))
	copied.SyncSignature()
	symbols.Add(copied)
	copied.MoveBefore(fn)
	attrs := ir.Attrs{"callee": ir.SymbolAttr(copied.Symbol()), methodAttr: call.Attr(methodAttr)}
	output.Replace(ir.Before(call).Value("func.call", copied.Signature().Results()[0], attrs, c.operands...))
	call.Erase()
	return true
}

func retype(v *ir.Value, elem ir.Type) { v.Type = v.Tensor().WithElem(elem) }

// finish makes the body return v in the result's type.
func (c *composite) finish(v *ir.Value) {
	c.body.Last().SetOperand(0, requantized(ir.Before(c.body.Last()), v, c.result))
}

// typeOf returns an operand's type, and gives a constant one that fits its range.
func (c *composite) typeOf(i int) ir.Type {
	if v := c.operands[i]; passquant.IsRealConst(v) {
		c.types[i] = passquant.ActivationType(tensor.Int8, ir.PerTensor, quant.Ranges(v.Const(), ir.PerTensor)...)
	}
	return c.types[i]
}

// quantizeSingleOp handles a function that is one gather or one elementwise op.
func (c *composite) quantizeSingleOp() bool {
	op := c.body.First()
	if op.Next() != c.body.Last() || !slices.Equal(op.Operands(), c.body.Args()) || !slices.Equal(op.Results(), c.body.Last().Operands()) ||
		!op.Is("stablehlo.gather", addOp, "stablehlo.subtract", "stablehlo.multiply", "stablehlo.maximum", "stablehlo.minimum") {
		return false
	}
	for i := range c.operands {
		c.typeOf(i)
	}
	if retype(op.Result(0), c.result); op.Is("stablehlo.gather") {
		retype(op.Result(0), c.types[0])
		c.finish(op.Result(0))
	}
	return true
}

// quantizeLayer handles a product with a bias and clamps. They become integer sums and the range of the result's type.
func (c *composite) quantizeLayer() bool {
	sum, bounds := c.body.Last().Operand(0), quant.Range{Min: math.Inf(-1), Max: math.Inf(1)}
	for x, inner, ok := limit(sum.Op()); ok; x, inner, ok = limit(sum.Op()) {
		sum, bounds = x, quant.Range{Min: max(bounds.Min, inner.Min), Max: min(bounds.Max, inner.Max)}
	}
	product, bias := sum.Op(), (*ir.Value)(nil)
	if add := sum.From(addOp); add != nil {
		if product, bias = add.Operand(0).Op(), add.Operand(1); !isProduct(product) {
			product, bias = add.Operand(1).Op(), add.Operand(0)
		}
	}
	if !isProduct(product) || !(bounds.Min <= 0 && bounds.Max > 0) {
		return false
	}
	weightAxis, axis := channelAxes(product)
	args, biasAxis := product.Operands(), axis
	if bias != nil {
		if args = append(args, bias); broadcastOf(bias) != nil {
			args[2], biasAxis = bias.Op().Operand(0), slices.Index(bias.Op().Ints("broadcast_dimensions"), axis)
		}
	}
	if !slices.Equal(args, c.body.Args()) || bias != nil && !passquant.IsRealConst(c.operands[2]) {
		return false
	}
	biasFits := bias == nil || biasAxis >= 0 && args[2].Shape()[biasAxis] == sum.Shape()[axis]
	if !c.perChannel || !biasFits || !passquant.IsRealConst(c.operands[1]) || !c.allowsChannels(product) {
		weightAxis, axis, biasAxis = ir.PerTensor, ir.PerTensor, ir.PerTensor
	}
	input, _ := c.typeOf(0).(ir.QuantType)
	weights := c.weightType(product, weightAxis, biasAxis, input)
	sums := quant.Bias(tensor.Int32, axis, input, weights)
	if retype(product.Result(0), sums); bias != nil {
		c.types[2] = quant.Bias(tensor.Int32, biasAxis, input, weights)
		retype(bias, sums)
		retype(sum, sums)
	}
	stored := func(x float64) float64 { return math.Round(x/c.result.Scale()) + float64(c.result.Zero()) }
	c.result.Min, c.result.Max = int64(max(stored(bounds.Min), float64(c.result.Min))), int64(min(stored(bounds.Max), float64(c.result.Max)))
	c.finish(sum)
	return true
}

// allowsChannels reports whether the call's method lets the weights have a scale for each channel. A convolution's has to say so.
func (c *composite) allowsChannels(product *ir.Op) bool {
	return product.Is("stablehlo.dot_general") || strings.Contains(c.call.Str(methodAttr), "dimension_specs")
}

func (c *composite) weightType(product *ir.Op, axis, biasAxis int, input ir.QuantType) ir.QuantType {
	if t, ok := c.types[1].(ir.QuantType); ok {
		if t.Zero() != 0 { // StableHLO allows the right factor no zero point
			t = quant.Narrow(tensor.Int8).FitSymmetric(ir.PerTensor, quant.Span(t))
			c.operands[1], c.types[1] = requantized(ir.Before(c.call), c.call.Operand(1), t), t
		}
		return t
	}
	grid := quant.Full(tensor.Int8)
	if c.allowsChannels(product) {
		grid = quant.Narrow(tensor.Int8)
	}
	ranges := quant.Ranges(c.operands[1].Const(), axis)
	for i, r := range ranges {
		ranges[i] = r.Lively()
	}
	t := grid.FitSymmetric(axis, ranges...)
	if len(c.operands) > 2 {
		var reaches []float64
		for _, r := range quant.Ranges(c.operands[2].Const(), biasAxis) {
			reaches = append(reaches, r.Reach())
		}
		t = quant.MakeRoomForBias(t, input.Scale(), reaches)
	}
	c.types[1] = t
	return t
}
