package quant

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/quant"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// PrepareOptions say which types Prepare chooses.
type PrepareOptions struct {
	// Activations is the storage of a value that has only statistics: Uint8, Int8 or Int16.
	Activations tensor.DType
	// WideBias is the storage of a bias beside 16-bit activations.
	WideBias tensor.DType
	// PerTensor gives weights one scale, and PerTensorDense does so for fully connected layers alone.
	PerTensor, PerTensorDense bool
	// PostTraining says that statistics were measured everywhere, so those that a kernel overrules are dropped.
	PostTraining bool
	// RecordedOnly chooses no range for weights or fixed outputs: the model has all the types that it should have.
	RecordedOnly bool
	// Float32Scales computes scales as TFLite's first quantizer did.
	Float32Scales bool
}

// Prepare records a type, as a pair of quantize and dequantize ops, for every value whose type follows from
// statistics, from constants and from the ops' rules.
func Prepare(fn *ir.Op, o PrepareOptions) {
	gatherConstants(fn)
	if o.PostTraining {
		dropOverruledStats(fn)
		for _, op := range fn.Inside() {
			shareStateRange(op)
		}
	}
	for _, op := range fn.Inside() {
		switch {
		case op.Is(QuantizeOp):
			o.tidyQuantize(op)
		case op.Is(quant.Stats) && IsReal(op.Operand(0)):
			t, mark := o.statsType(op)
			op.Replace(Rounded(ir.Before(op), op.Operand(0), t, mark))
		}
	}
	p := newPropagation(fn, Volatile)
	if !o.RecordedOnly {
		o.typeFixedOutputs(p)
	}
	p.spread()
	if !o.RecordedOnly {
		o.typeConstants(p)
	}
	p.typeBiases(o.WideBias)
	p.record(fn)
	rewrite.EraseDead(fn)
}

// tidyQuantize makes an op that came with the model signed if all else is, and returns its rounded value in place of the raw one.
func (o PrepareOptions) tidyQuantize(op *ir.Op) {
	raw, result := op.Operand(0), op.Result(0)
	t, ok := result.Quant()
	if !ok || !IsReal(raw) {
		return
	}
	if user := result.OnlyUser(); user.Is(DequantizeOp) {
		if o.Activations.IsSigned() {
			retype(op, quant.Signed(t))
		}
		raw.ReplaceUsesIf(user.Result(0), func(use ir.Use) bool {
			return use.Op.Is(ir.ReturnOp) && use.Op.Block() == user.Block() && user.Result(0).Type == raw.Type
		})
	}
}

// dropOverruledStats removes the statistics of values whose type comes from a kernel or from a neighbour.
func dropOverruledStats(fn *ir.Op) {
	ranged := map[*ir.Value]bool{}
	for _, op := range fn.Inside() {
		rule, operands := RuleOf(op), Reals(op.Operands())
		switch {
		case op.Is(quant.Stats) && ranged[op.Operand(0)] && !op.Operand(0).Op().Is(quant.Stats, DequantizeOp):
			op.Replace(op.Operand(0))
		case op.Is(quant.Stats, DequantizeOp) || rule.IsFixed() || rule.SameScale && len(operands) == 1 && ranged[operands[0]]:
			for _, v := range op.Results() {
				ranged[v] = true
			}
		}
	}
}

func (o PrepareOptions) statsType(op *ir.Op) (t ir.QuantType, mark string) {
	layer := quant.LayerStats(op)
	if t, ok := o.recurrentType(op.Result(0), layer); ok {
		return t, ""
	}
	if ranges := quant.AxisStats(op); ranges != nil {
		return o.fit(op.Int("axis"), ranges...), Volatile
	}
	return o.fit(ir.PerTensor, layer), Volatile
}

func (o PrepareOptions) fit(axis int, ranges ...quant.Range) ir.QuantType {
	if !o.Float32Scales || axis != ir.PerTensor || o.Activations == tensor.Int16 {
		return ActivationType(o.Activations, axis, ranges...)
	}
	return quant.Full(o.Activations).FitFloat32(widened(ranges[0]))
}

// ActivationType returns the type of an activation that has the given ranges.
func ActivationType(storage tensor.DType, axis int, ranges ...quant.Range) ir.QuantType {
	ranges = slices.Clone(ranges)
	for i, r := range ranges {
		ranges[i] = widened(r)
	}
	if storage == tensor.Int16 {
		return quant.Full(storage).FitSymmetric(axis, ranges...)
	}
	return quant.Full(storage).Fit(axis, ranges...)
}

func widened(r quant.Range) quant.Range {
	if r = r.WithZero(); r.Max-r.Min < quant.LeastWidth {
		return quant.Range{Min: r.Min - quant.LeastWidth, Max: r.Max + quant.LeastWidth}
	}
	return r
}

func (o PrepareOptions) typeFixedOutputs(p *propagation) {
	for _, op := range p.ops {
		rule := RuleOf(op)
		if !rule.IsFixed() || !IsReal(op.Result(0)) {
			continue
		}
		if _, known := p.value(op.Result(0)); known {
			continue
		}
		p.values[op.Result(0)] = rule.FixedType(o.Activations)
		if op.Is("tfl.logistic") { // unsigned at every width, as TensorFlow's pass has it
			p.values[op.Result(0)] = spreadEvenly(rule.Fixed, o.Activations)
		}
	}
}

// typeConstants fits a type to each use of a constant that does not take one from its neighbours.
func (o PrepareOptions) typeConstants(p *propagation) {
	for _, op := range p.ops {
		rule := RuleOf(op)
		if op.Is(QuantizeOp) || rule.SameScale || op.Str(KeepFloat) != "" || o.PostTraining && typeRecurrent(p, op) {
			continue
		}
		for i, v := range op.Operands() {
			if !IsRealConst(v) || rule.Product != nil && rule.Product.Bias == i && i > 0 {
				continue
			}
			if t, ok := o.constantType(p, op, i); ok {
				p.constants[ir.Use{Op: op, Index: i}] = t
			}
		}
	}
}

func (o PrepareOptions) constantType(p *propagation, op *ir.Op, i int) (ir.QuantType, bool) {
	product, values := RuleOf(op).Product, op.Operand(i).Const()
	isWeights, axis := product != nil && product.Weights == i, ir.PerTensor
	if isWeights && o.Activations.IsSigned() && product.Axis < values.Rank() &&
		!o.PerTensor && (!o.PerTensorDense || !op.Is("tfl.fully_connected")) {
		axis = product.Axis
	}
	ranges := quant.Ranges(values, axis)
	if slices.ContainsFunc(ranges, func(r quant.Range) bool { return !r.Finite() }) {
		return ir.QuantType{}, false
	}
	switch storage := o.storageAround(p, op); {
	case isWeights && storage.IsSigned():
		return quant.Narrow(tensor.Int8).FitSymmetric(axis, ranges...), true
	case isWeights:
		return quant.Narrow(tensor.Uint8).Fit(ir.PerTensor, ranges[0].Lively()), true
	case storage == tensor.Int16:
		return quant.Full(storage).FitSymmetric(axis, ranges...), true
	default:
		return quant.Full(storage).Fit(axis, ranges[0].Lively()), true
	}
}

// storageAround returns the storage of an op's activations, which in a mixed model need not be the usual one.
func (o PrepareOptions) storageAround(p *propagation, op *ir.Op) tensor.DType {
	for _, v := range Reals(op.Operands(), op.Results()) {
		if t, ok := p.value(v); ok && o.PostTraining && t.Storage.IsSigned() {
			return t.Storage
		}
	}
	return o.Activations
}

// rangeInputs gives each real argument that has no type the range of a byte.
func rangeInputs(fn *ir.Op, storage tensor.DType) {
	for _, arg := range slices.Backward(fn.Body().Args()) {
		if _, known := TypeOf(arg); IsReal(arg) && !known {
			Annotate(arg, ActivationType(storage, ir.PerTensor, quant.Range{Max: 255}), "")
		}
	}
}

// propagateScales copies the types that a model records through the ops that keep their scale, and chooses none.
func propagateScales(fn *ir.Op) error {
	gatherConstants(fn)
	p := newPropagation(fn, propagated)
	p.spread()
	p.record(fn)
	return rewrite.Apply(fn, []rewrite.Pattern{{Root: QuantizeOp, Rewrite: requantizeDirectly}, {Root: QuantizeOp, Rewrite: quantizeOnce}})
}

// quantize(quantize(x)) → quantize(x), if nothing else wants the first result.
func quantizeOnce(_ *ir.Builder, op *ir.Op) bool {
	first := op.Operand(0).From(QuantizeOp)
	if first == nil || first.Result(0).OnlyUser() != op {
		return false
	}
	op.SetOperand(0, first.Operand(0))
	return true
}
