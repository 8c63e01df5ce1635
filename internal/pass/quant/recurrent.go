package quant

import (
	"math"

	"github.com/quern-ml/quern/internal/dialect/quant"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// The operands of an LSTM. A group of four has the input, forget, cell and output gates in that order.
const (
	LSTMInputWeights     = 1
	LSTMRecurrentWeights = 5
	LSTMPeepholes        = 9
	LSTMBiases           = 12
	LSTMProjection       = 16
	LSTMProjectionBias   = 17
	LSTMOutputState      = 18
	LSTMCellState        = 19
	LSTMNorms            = 20
	lstmOperands         = 24
)

// The operands of an SVDF.
const (
	svdfFeatures = 1
	svdfTime     = 2
	svdfBias     = 3
	SVDFState    = 4
)

// LSTMHidden names the attribute that holds the type of an LSTM's output before projection, and LSTMGates those of its gates.
const LSTMHidden = "effective_hidden_scale_intermediate"

// LSTMGates names the attributes that hold the types of an LSTM's gates before layer normalization.
var LSTMGates = [...]string{
	"input_to_input_intermediate", "input_to_forget_intermediate", "input_to_cell_intermediate", "input_to_output_intermediate",
}

// IsLSTM reports whether op is an LSTM that has an integer kernel.
func IsLSTM(op *ir.Op) bool {
	return op.Is("tfl.lstm", "tfl.unidirectional_sequence_lstm") && len(op.Operands()) == lstmOperands
}

func isSVDF(op *ir.Op) bool { return op.Is("tfl.svdf") && len(op.Operands()) > SVDFState }

// shareStateRange gives an LSTM's output the range of its output state: the kernel copies one to the other.
func shareStateRange(op *ir.Op) {
	if !IsLSTM(op) {
		return
	}
	state, output := op.Operand(LSTMOutputState).From(quant.Stats), op.Result(0).OnlyUser()
	if state != nil && output.Is(quant.Stats) && quant.AxisStats(output) == nil {
		joint := quant.StatsAttr(quant.LayerStats(state).Union(quant.LayerStats(output)))
		state.SetAttr("layerStats", joint)
		output.SetAttr("layerStats", joint)
	}
}

// recurrentType returns the type of a value with statistics that only a recurrent op uses, if the kernel is particular about it.
func (o PrepareOptions) recurrentType(v *ir.Value, r quant.Range) (ir.QuantType, bool) {
	user := v.OnlyUser()
	if user == nil || !o.PostTraining {
		return ir.QuantType{}, false
	}
	switch index, wide := v.Uses()[0].Index, o.Activations == tensor.Int16; {
	case IsLSTM(user) && index == LSTMCellState: // the kernel scales the cell by shifting
		return ir.Quant(tensor.Int16, math.Exp2(math.Ceil(math.Log2(r.Lively().Reach()))-15), 0), true
	case IsLSTM(user) && index == LSTMOutputState && wide:
		return quant.Full(tensor.Int16).Fit(ir.PerTensor, r.Lively().Symmetric()), true
	case IsLSTM(user) && index == 0 && wide, isSVDF(user) && index == SVDFState:
		return quant.Narrow(tensor.Int16).FitSymmetric(ir.PerTensor, r), true
	}
	return ir.QuantType{}, false
}

// typeRecurrent types the constants of an LSTM or an SVDF, and reports whether op is one.
func typeRecurrent(p *propagation, op *ir.Op) bool {
	c := recurrentConstants{p, op}
	switch {
	case IsLSTM(op):
		c.typeLSTM()
	case isSVDF(op):
		c.fit(svdfFeatures, quant.Narrow(tensor.Int8))
		// Ten bits leave room for the sum over time.
		c.fit(svdfTime, quant.Grid{Storage: tensor.Int16, Min: -512, Max: 512})
		c.bias(svdfBias, c.scale(svdfTime)*c.scale(SVDFState))
	default:
		return false
	}
	return true
}

type recurrentConstants struct {
	p  *propagation
	op *ir.Op
}

// normBiasShift is the number of fraction bits that the kernel's layer normalization adds.
const normBiasShift = 10

func (c recurrentConstants) typeLSTM() {
	for i := LSTMInputWeights; i < LSTMPeepholes; i++ {
		c.fit(i, quant.Narrow(tensor.Int8))
	}
	for i := LSTMPeepholes; i < LSTMBiases; i++ {
		c.fit(i, quant.Narrow(tensor.Int16))
	}
	for gate, name := range LSTMGates {
		c.intermediate(name, func(r quant.Range) ir.QuantType { return quant.Narrow(tensor.Int16).FitSymmetric(ir.PerTensor, r) })
		if c.fit(LSTMNorms+gate, quant.Narrow(tensor.Int16)); c.op.Operand(LSTMNorms + gate).IsNone() {
			c.bias(LSTMBiases+gate, c.scale(0)*c.scale(LSTMInputWeights+gate))
		} else {
			c.bias(LSTMBiases+gate, math.Ldexp(c.scale(LSTMNorms+gate), -normBiasShift))
		}
	}
	hidden := c.intermediate(LSTMHidden, func(r quant.Range) ir.QuantType { return ActivationType(tensor.Int8, ir.PerTensor, r) })
	c.fit(LSTMProjection, quant.Narrow(tensor.Int8))
	c.bias(LSTMProjectionBias, hidden*c.scale(LSTMProjection))
}

func (c recurrentConstants) fit(i int, grid quant.Grid) {
	if v := c.op.Operand(i); IsRealConst(v) {
		c.p.constants[ir.Use{Op: c.op, Index: i}] = grid.FitSymmetric(ir.PerTensor, quant.Ranges(v.Const(), ir.PerTensor)...)
	}
}

func (c recurrentConstants) bias(i int, scale float64) {
	if IsRealConst(c.op.Operand(i)) && scale > 0 {
		c.p.constants[ir.Use{Op: c.op, Index: i}] = ir.Quant(tensor.Int32, scale, 0)
	}
}

// scale returns an operand's scale, or 0 if it has none.
func (c recurrentConstants) scale(i int) float64 {
	if t, ok := c.p.operand(c.op, i); ok {
		return t.Scale()
	}
	return 0
}

// intermediate replaces the range in an attribute by a type, and returns the attribute's scale or 0.
func (c recurrentConstants) intermediate(name string, fit func(quant.Range) ir.QuantType) float64 {
	attr, _ := c.op.Attr(name).(ir.TypeAttr)
	shaped, _ := attr.Type.(ir.TensorType)
	if r, ok := quant.CalibratedRange(shaped.Elem()); ok {
		shaped = shaped.WithElem(fit(r))
		c.op.SetAttr(name, ir.TypeAttr{Type: shaped})
	}
	if t, ok := shaped.Elem().(ir.QuantType); ok {
		return t.Scale()
	}
	return 0
}
