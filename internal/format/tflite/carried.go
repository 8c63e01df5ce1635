package tflite

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	hlo "github.com/quern-ml/quern/internal/dialect/stablehlo"
	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/format/flexbuffer"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// RestoreStableHLO turns each custom op that carries a StableHLO op, with its attributes as a FlexBuffers map, back into that op.
func RestoreStableHLO(module *ir.Op) error {
	var failures []error
	module.Walk(func(op *ir.Op) {
		if !op.Is("tfl.custom") {
			return
		}
		if def := ir.Lookup(op.Str("custom_code")); def.Registered() && def.Dialect() == "stablehlo" && def.Regions <= 0 && !strings.HasSuffix(def.Name, ".return") {
			failures = append(failures, restore(op, def))
		}
	})
	return errors.Join(failures...)
}

func restore(op *ir.Op, def *ir.OpDef) error {
	options, err := tfl.CustomOptions(op)
	var entries map[string]flexbuffer.Entry
	if err == nil {
		entries, err = flexbuffer.Entries(options)
	}
	attrs := ir.Attrs{}
	for name, entry := range entries {
		if attrs[name] = carriedAttr(op, name, entry); attrs[name] == nil {
			err = fmt.Errorf("the attribute %q is malformed", name)
		}
	}
	if err != nil {
		return op.Errorf("carries %s, but %w", def.Name, err)
	}
	restored := ir.Before(op).Op(def.Name, ir.TypesOf(op.Results()), attrs, op.Operands()...)
	op.Replace(restored.Results()...)
	return ir.Verify(restored)
}

// carriedAttr returns nil for an entry that does not suit its name.
func carriedAttr(op *ir.Op, name string, e flexbuffer.Entry) ir.Attr {
	const exact = 1 << 53
	numbers := tensor.FromFloats(tensor.Int64, e.Numbers...)
	switch list := numbers.Ints(); {
	case name == "value" && len(op.Results()) == 1:
		typ, dtype := op.Result(0).Tensor(), op.Result(0).DType()
		if !typ.Static() || dtype.Size() == 0 || len(list) != 1 && len(list) != typ.Shape().Len() ||
			dtype.IsInteger() && slices.ContainsFunc(e.Numbers, func(x float64) bool { return math.Abs(x) >= exact }) {
			return nil
		}
		return ir.DenseOf(typ, tensor.FromFloats(dtype, e.Numbers...))
	case name == "precision_config":
		var precisions ir.ArrayAttr
		for _, text := range e.Texts {
			precisions = append(precisions, hlo.Enum("precision", text))
		}
		return precisions
	case name == "dimension_numbers" && len(list) >= 6 && len(list)%3 == 0:
		// Each third names two axes and then the spatial ones. The kernel's input feature comes first.
		parts := slices.Collect(slices.Chunk(list, len(list)/3))
		axes := func(part []int, first, last int) []int {
			return slices.Concat(part[first:first+1], part[2:], part[last:last+1])
		}
		return hlo.ConvLayout{Input: axes(parts[0], 0, 1), Kernel: axes(parts[1], 1, 0), Output: axes(parts[2], 0, 1)}.Attr()
	case name == "padding" && len(list)%2 == 0:
		return ir.Dense(numbers.Reshape(len(list)/2, 2))
	case name == "window_reversal":
		return ir.DenseArrayAttr{Values: numbers.Convert(tensor.Bool)}
	case e.Vector && e.Texts == nil:
		return ir.DenseArrayAttr{Values: numbers}
	case len(e.Texts) == 1:
		return ir.StringAttr(e.Texts[0])
	case len(list) != 1:
		return nil
	case e.Bool:
		return ir.BoolAttr(list[0] != 0)
	case float64(list[0]) != e.Numbers[0]:
		return ir.F32Attr(e.Numbers[0])
	}
	return ir.I64Attr(int(numbers.Int(0)))
}
