package tflite

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// operatorReader reads one operator.
type operatorReader struct {
	*graphReader
	name     string
	operands []*ir.Value
	attrs    ir.Attrs
	callees  []*ir.Op // one for each region
}

func (g *graphReader) operator(operator table, index int) {
	r := &operatorReader{graphReader: g, attrs: ir.Attrs{}}
	defer fail.Wrap(func(err error) error {
		if r.name == "" {
			return fmt.Errorf("operator %d: %w", index, err)
		}
		return fmt.Errorf("operator %d (%s): %w", index, r.name, err)
	})
	entry := pick("operator code", g.operatorCodes, operator.int(operatorCode))
	code := max(entry.byte(codeOldBuiltin), entry.int(codeBuiltin))
	var b builtin
	if code < len(builtins) {
		b, r.name = builtins[code], opNames[code]
	}
	if r.name == "" {
		r.name = fmt.Sprint("tfl.builtin_", code)
	}
	inputs, outputs := operator.ints(operatorInputs), operator.ints(operatorOutputs)
	if r.name == "tfl.reshape" {
		r.reshapeOperands(operator, inputs)
	} else {
		for _, input := range inputs {
			r.operands = append(r.operands, g.optional(input))
		}
	}
	r.options(operator, b)
	r.intermediates(operator.ints(operatorIntermediates))
	if code == customCode {
		r.customOptions(operator, entry)
	}
	types := make([]ir.Type, len(outputs))
	for i, output := range outputs {
		types[i] = g.tensorType(pick("tensor", g.tensors, output), false, true)
	}
	captured := r.adapt(types)
	r.checkCounts(len(outputs))
	if r.name == "tfl.densify" { // sparse constants are dense by now
		g.values[outputs[0]] = r.operands[0]
		return
	}
	if g.builder.Loc = (ir.Loc{}); len(outputs) > 0 {
		g.builder.Loc.Name = g.tensors[outputs[0]].string(tensorName)
	}
	op := g.builder.Op(r.name, types, r.attrs, r.operands...)
	for i, output := range outputs {
		g.define(output, op.Result(i))
	}
	for _, callee := range r.callees {
		g.calls = append(g.calls, call{op, callee, captured})
	}
}

func (g *graphReader) optional(index int) *ir.Value {
	if index != -1 {
		return g.value(index)
	}
	if g.none == nil {
		g.builder.Loc = ir.Loc{}
		g.none = g.builder.Value("tfl.no_value", ir.None, ir.Attrs{"value": ir.UnitAttr{}})
	}
	return g.none
}

// reshapeOperands follows TFLite: the shape is the second input if that is an int32 vector, and otherwise an option.
func (r *operatorReader) reshapeOperands(operator table, inputs []int) {
	r.operands = []*ir.Value{r.value(pick("input", inputs, 0))}
	if len(inputs) > 1 && inputs[1] != -1 {
		t := pick("tensor", r.tensors, inputs[1])
		computed := r.values[inputs[1]] != nil && r.values[inputs[1]].Rank() < 0
		if t.byte(tensorType) == typeCode(ir.I32) && (computed || len(t.ints(tensorShape)) == 1) {
			r.operands = append(r.operands, r.value(inputs[1]))
			return
		}
	}
	shape := operator.table(operatorOptions + 1).ints(0)
	if slices.Equal(shape, []int{0}) { // the old way to ask for a scalar
		shape = nil
	}
	value := ir.Dense(tensor.FromInts(tensor.Int32, shape...))
	r.builder.Loc = ir.Loc{}
	r.operands = append(r.operands, r.builder.Constant("tfl.pseudo_const", value))
}

func (r *operatorReader) options(operator table, b builtin) {
	slot := operatorOptions
	if b.options >= second {
		slot = operatorOptions2
	}
	var options table
	if operator.byte(slot) == b.options%second {
		options = operator.table(slot + 1)
	}
	for i, f := range b.fields {
		var value slotValue
		if f.vector == 0 {
			value.bits = options.scalar(i, f.size, f.absent)
		} else {
			value.vector, _ = options.view(i, f.vector)
			r.spend(len(value.vector))
		}
		if attr := f.read(r, value); attr != nil {
			f.store(r.attrs, attr)
		}
	}
}

func (r *operatorReader) callee(index int) *ir.Op { return pick("subgraph", r.funcs, index) }

func (r *operatorReader) intermediates(indices []int) {
	var types ir.ArrayAttr
	for _, index := range indices {
		types = append(types, ir.TypeAttr{Type: r.tensorType(pick("tensor", r.tensors, index), false, true)})
	}
	if len(types) == len(intermediateAttrs) {
		for i, name := range intermediateAttrs {
			r.attrs[name] = types[i]
		}
	} else if types != nil {
		r.attrs[intermediatesAttr] = types
	}
}

func (r *operatorReader) customOptions(operator, entry table) {
	options, _ := operator.view(operatorCustom, 1)
	if offset := uint64(operator.scalar(operatorLargeOffset, 8, 0)); offset > 1 {
		options = r.span(offset, uint64(operator.scalar(operatorLargeSize, 8, 0)))
	}
	r.spend(len(options))
	r.attrs["custom_code"], r.attrs["custom_option"] = ir.StringAttr(entry.string(codeCustom)), tfl.Bytes(options)
}

// adapt covers the ops whose form in the dialect is not the schema's. It returns the values that the op's regions capture.
func (r *operatorReader) adapt(results []ir.Type) (captured []*ir.Value) {
	switch r.name {
	case "tfl.quantize":
		r.attrs["qtype"] = ir.TypeAttr{Type: pick("output", results, 0)}
	case "tfl.pad":
		if len(r.operands) == 3 {
			r.name = "tfl.padv2"
		}
	case "tfl.lstm":
		if r.attrs["kernel_type"] == tfl.Enum("lstm_kernel_type_attr", "BASIC") {
			r.name = "tfl.basic_lstm"
		}
	case "tfl.if", "stablehlo.case":
		pick("input", r.operands, 0)
		r.operands, captured = r.operands[:1], r.operands[1:]
	}
	return captured
}

// checkCounts compares an op with its declaration, and fills in the optional operands that the file leaves off the end.
func (r *operatorReader) checkCounts(outputs int) {
	def := ir.Lookup(r.name)
	if !def.Registered() || def.Dialect() != "tfl" {
		return
	}
	if least, most := def.ResultCounts(); outputs < least || outputs > most {
		fail.With("has %d outputs, not %d", outputs, least)
	}
	least, most := def.OperandCounts()
	optional := optionalOperands[r.name]
	for i := range least {
		if i == len(r.operands) && optional != nil {
			r.operands = append(r.operands, r.optional(-1))
		}
		if i >= len(r.operands) || r.operands[i].IsNone() && (optional == nil || !optional(i)) {
			fail.With("lacks its input %q", strings.Fields(def.Operands)[i])
		}
	}
	if len(r.operands) > most {
		fail.With("has %d inputs, not %d", len(r.operands), most)
	}
}

func from(first int) func(int) bool { return func(i int) bool { return i >= first } }

// optionalOperands says which operands of an op may be missing. A recurrent op's rule checks the combination.
var optionalOperands = map[string]func(int) bool{
	"tfl.conv_2d": from(2), "tfl.depthwise_conv_2d": from(2), "tfl.conv_3d": from(2), "tfl.fully_connected": from(2),
	"tfl.transpose_conv": from(3), "tfl.conv_3d_transpose": from(3), "tfl.padv2": from(2), "tfl.lsh_projection": from(2),
	"tfl.svdf": func(i int) bool { return i == 3 },
	"tfl.lstm": from(1), "tfl.unidirectional_sequence_lstm": from(1), "tfl.bidirectional_sequence_lstm": from(1),
	"tfl.bidirectional_sequence_rnn": from(9),
}
