package tflite

import (
	"fmt"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// weightsOperand gives the operand whose quantized type is narrow, which a file does not record.
var weightsOperand = map[string]int{
	"tfl.conv_2d": 1, "tfl.depthwise_conv_2d": 1, "tfl.transpose_conv": 1, "tfl.fully_connected": 1, "tfl.batch_matmul": 1,
}

// Respell rewrites a decoded module in the spelling of TensorFlow's flatbuffer_translate: stored integers are signless,
// weights have a narrow range, tfl.lstm has an empty region, a branch is tf.If,
// and a first function that is one of several signatures keeps its name.
func (f File) Respell() {
	funcs := ir.Funcs(f.Module)
	if keys := tfl.SignatureKeys(funcs[0]); len(keys) > 0 && f.Module.Resolve(keys[0]) == nil &&
		slices.ContainsFunc(funcs[1:], func(fn *ir.Op) bool { return len(tfl.SignatureKeys(fn)) > 0 }) {
		funcs[0].SetAttr("sym_name", ir.StringAttr(keys[0]))
	}
	f.Module.Walk(func(op *ir.Op) {
		switch op.Name() {
		case "tfl.pseudo_qconst":
			respellConstant(op)
		case "tfl.lstm":
			op.AddRegion()
		case "tfl.if":
			then, otherwise := op.Region(0).Entry().First(), op.Region(1).Entry().First()
			attrs := ir.Attrs{"then_branch": then.Attr("callee"), "else_branch": otherwise.Attr("callee"), "is_stateless": ir.BoolAttr(false)}
			branch := ir.Before(op).Op("tf.If", ir.TypesOf(op.Results()), attrs, append(op.Operands(), then.Operands()...)...)
			op.Replace(branch.Results()...)
		}
	})
	for _, fn := range funcs {
		fn.SyncSignature()
	}
}

func respellConstant(op *ir.Op) {
	v := op.Result(0)
	dense, _ := v.Dense()
	q, _ := v.Quant()
	stored := dense.Stored()
	narrow := q.Storage.Bits() == 8 && !slices.Contains(stored.Bytes(), byte(q.Min))
	for _, use := range v.Uses() {
		index, ok := weightsOperand[use.Op.Name()]
		narrow = narrow && (ok && index == use.Index || use.Op.Has(ir.Terminator))
	}
	if narrow {
		q.Min++
		v.Type = v.Tensor().WithElem(q)
		op.SetAttr("qtype", ir.TypeAttr{Type: v.Type})
	}
	if q.Storage == tensor.Uint8 {
		if signless, err := tensor.FromBytes(tensor.Int8, stored.Bytes(), stored.Shape()...); err == nil {
			op.SetAttr("value", ir.DenseOf(dense.Type().WithElem(ir.I8), signless))
		}
	}
}

// Cut makes the named tensors the first function's inputs, or its outputs, where a list is not empty.
// With prune it also removes the ops that the outputs do not need.
func (f File) Cut(inputs, outputs []string, prune bool) (err error) {
	defer fail.Into(&err)
	fn := ir.Funcs(f.Module)[0]
	body, byName := fn.Body(), map[string]*ir.Value{}
	values := body.Args()
	for op := range body.Ops() {
		values = append(values, op.Results()...)
	}
	for _, v := range values {
		if name, ok := f.Names[v]; ok && byName[name] == nil {
			byName[name] = v
		}
	}
	find := func(name string) *ir.Value {
		if byName[name] == nil {
			fail.With("there is no tensor %q", name)
		}
		return byName[name]
	}
	inPorts, outPorts, oldArgs := tfl.Inputs(fn), tfl.Outputs(fn), body.Args()
	if len(outputs) > 0 {
		body.Last().SetOperands()
		outPorts = nil
		for _, name := range outputs {
			body.Last().AddOperand(find(name))
			outPorts = append(outPorts, tfl.Port{Name: name})
		}
	}
	for _, name := range inputs {
		find(name).ReplaceUses(body.AddArg(find(name).Type))
		inPorts = append(inPorts, tfl.Port{Name: name})
	}
	for op := body.Last().Prev(); op != nil && (prune || len(inputs) > 0); {
		previous := op.Prev()
		if !op.Used() && len(op.Results()) > 0 {
			op.Erase()
		}
		op = previous
	}
	if len(inputs) > 0 {
		for _, arg := range oldArgs {
			if arg.Used() {
				return fmt.Errorf("the outputs also need the input %q", f.Names[arg])
			}
			body.RemoveArg(0)
		}
		inPorts = inPorts[len(oldArgs):]
	}
	fn.SyncSignature()
	tfl.SetPorts(fn, inPorts, outPorts)
	return nil
}
