package convert

import (
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/pass/fold"
	"github.com/quern-ml/quern/internal/pass/generic"
	"github.com/quern-ml/quern/internal/rewrite"
)

// cut keeps the part of the main function between the named tensors. Inputs that it still needs follow the named ones.
func cut(module *ir.Op, inputs, outputs []string) error {
	if err := fold.InferShapes(module, fold.Rules...); err != nil {
		return err
	}
	funcs := tfl.Entries(module)
	fn, body := funcs[0], funcs[0].Body()
	for _, other := range funcs[1:] {
		other.Erase()
	}
	starts, inPorts, err := findTensors(fn, inputs)
	if err != nil {
		return err
	}
	ends, outPorts, err := findTensors(fn, outputs)
	if err != nil {
		return err
	}
	if len(outputs) > 0 {
		body.Last().SetOperands(ends...)
	} else {
		outPorts = tfl.Outputs(fn)
	}
	allPorts := slices.Concat(inPorts, tfl.Inputs(fn))
	for i, v := range starts {
		v.ReplaceUses(body.InsertArg(i, v.Type))
	}
	for op := body.Last().Prev(); op != nil; {
		previous := op.Prev()
		if rewrite.Dead(op) || op.Is("tf.Assert") {
			op.Erase()
		}
		op = previous
	}
	fn.SyncSignature()
	tfl.SetPorts(fn, allPorts, outPorts)
	tf.RemoveArgs(fn, func(i int) bool { return i >= len(starts) && !body.Arg(i).Used() })
	generic.RemoveDeadSymbols(module)
	return nil
}

func findTensors(fn *ir.Op, names []string) (values []*ir.Value, ports []tfl.Port, err error) {
	for _, name := range names {
		v, port := findTensor(fn, name)
		if v == nil {
			var known []string
			fn.Walk(func(op *ir.Op) { known = append(known, op.Loc.Name) })
			return nil, nil, rewrite.Unknown("tensor or layer", name, known)
		}
		if len(tfl.SignatureKeys(fn)) > 0 && port.Key == "" {
			port.Key = name
		}
		values, ports = append(values, v), append(ports, port)
	}
	return values, ports, nil
}

// findTensor returns an input or output, the result of the op with that name, or else the last result of the layer with it.
func findTensor(fn *ir.Op, name string) (*ir.Value, tfl.Port) {
	body := fn.Body()
	if i := findPort(tfl.Inputs(fn), name); i >= 0 {
		return body.Arg(i), tfl.Inputs(fn)[i]
	}
	if i := findPort(tfl.Outputs(fn), name); i >= 0 {
		return body.Last().Operand(i), tfl.Outputs(fn)[i]
	}
	for _, matches := range []func(string) bool{
		func(place string) bool { return sameTensor(place, name) },
		func(place string) bool { return strings.Contains("/"+place, "/"+name+"/") },
	} {
		for op := body.Last().Prev(); op != nil; op = op.Prev() {
			if len(op.Results()) > 0 && len(op.Operands()) > 0 && matches(op.Loc.Name) {
				return op.Result(0), tfl.Port{Name: name}
			}
		}
	}
	return nil, tfl.Port{}
}
