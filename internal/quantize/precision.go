package quantize

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	passquant "github.com/quern-ml/quern/internal/pass/quant"
	"github.com/quern-ml/quern/tensor"
)

// Mode says how a model, or one of its layers, stores its numbers.
type Mode string

// The modes.
const (
	Int8    Mode = "int8"    // int8 weights and activations
	Int16x8 Mode = "int16x8" // int8 weights, int16 activations
	Int4    Mode = "int4"    // int4 weights, int8 activations
	Dynamic Mode = "dynamic" // int8 weights, float32 activations
	Float16 Mode = "fp16"    // float16 weights, float32 activations
	Float32 Mode = "float32" // for a layer that is left as it is
)

// Modes lists the modes of a whole model.
var Modes = []Mode{Int8, Int16x8, Int4, Dynamic, Float16}

// activations returns the type in which a mode stores activations.
func (m Mode) activations() tensor.DType {
	switch m {
	case Int8, Int4:
		return tensor.Int8
	case Int16x8:
		return tensor.Int16
	}
	return tensor.Float32
}

// Calibrated reports whether a mode needs the ranges of activations.
func (m Mode) Calibrated() bool { return m.activations() != tensor.Float32 }

// Override sets the mode of the layers whose names match a pattern, in which * stands for any text.
type Override struct {
	Pattern string
	Mode    Mode
}

// The attributes in which a layer carries its own mode, and the reason for it, until it is quantized.
const (
	modeAttr   = "quern.mode"
	reasonAttr = "quern.reason"
)

func setMode(op *ir.Op, mode Mode, reason string) {
	op.SetAttr(modeAttr, ir.StringAttr(mode))
	if op.SetAttr(reasonAttr, ir.StringAttr(reason)); mode == Float32 {
		op.SetAttr(passquant.KeepFloat, ir.StringAttr(reason))
	} else {
		op.SetAttr(passquant.KeepFloat, nil)
	}
}

func clearModes(module *ir.Op) {
	module.Walk(func(op *ir.Op) {
		for _, name := range []string{modeAttr, reasonAttr, passquant.KeepFloat} {
			if op.Attr(name) != nil {
				op.SetAttr(name, nil)
			}
		}
	})
}

// isLayer reports whether op computes with real numbers.
func isLayer(op *ir.Op) bool {
	return !op.Has(ir.Constant) && !op.Has(ir.Terminator) && !isReset(op) && len(passquant.Reals(op.Operands(), op.Results())) > 0
}

const byName = "set by name"

// applyOverrides marks the layers that are set by name, and after the last signature refuses a pattern that matched none.
// A pattern also takes the parts of a layer, whose names go on after a slash.
func (j *job) applyOverrides(root *ir.Op) error {
	for _, override := range j.options.Overrides {
		text := strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSuffix(override.Pattern, equalizedSuffix)), `\*`, ".*")
		pattern, err := regexp.Compile(`(?s)(^|;)` + text + `($|[/;])`)
		if err != nil {
			return fmt.Errorf("the layer pattern %q: %w", override.Pattern, err)
		}
		for _, op := range root.Inside() {
			if isLayer(op) && slices.ContainsFunc(namesOf(op), pattern.MatchString) {
				op.Walk(func(inner *ir.Op) { setMode(inner, override.Mode, byName) })
				j.matched[override] = true
			}
		}
		if j.last && !j.matched[override] {
			return fmt.Errorf("no layer is named %q; quern compare lists the names, and * stands for any text", override.Pattern)
		}
	}
	return nil
}

// namesOf returns a layer's name, and those of the outputs that it gives, under which a file lists it.
func namesOf(op *ir.Op) []string {
	names := []string{op.Loc.Name}
	for _, v := range op.Results() {
		for _, use := range v.Uses() {
			if use.Op.Is(ir.ReturnOp) {
				names = append(names, tfl.Outputs(use.Op.Parent())[use.Index].Name)
			}
		}
	}
	return names
}

// settleModes gives every layer a mode for which TFLite has a kernel.
func (m *model) settleModes(usual Mode) {
	for _, op := range m.fn.Inside() {
		if !isLayer(op) {
			continue
		}
		mode, reason := Mode(op.Str(modeAttr)), op.Str(reasonAttr)
		if mode == "" {
			mode = inherited(op, usual)
		}
		if obstacle := m.obstacle(op, mode); mode != Float32 && obstacle != "" {
			mode, reason = Float32, obstacle
		}
		if mode == Float32 && reason == "" {
			reason = movesFloat
		}
		setMode(op, mode, reason)
	}
	m.settleVariables()
}

// inherited keeps a raised tensor as it is through the ops that only move it.
func inherited(op *ir.Op, usual Mode) Mode {
	modes := map[Mode]bool{}
	for _, v := range passquant.Reals(op.Operands()) {
		if v.Op() == nil || v.Op().Str(reasonAttr) == noKernel {
			modes[usual] = true
		} else if !v.Op().Has(ir.Constant) {
			modes[Mode(v.Op().Str(modeAttr))] = true
		}
	}
	if passquant.RuleOf(op).SameScale && len(modes) == 1 {
		for mode := range modes {
			if mode.activations() != usual.activations() && mode != "" {
				return mode
			}
		}
	}
	return usual
}

const (
	noKernel   = "TFLite has no such integer kernel"
	movesFloat = "moves float values"
)

// obstacle returns why op cannot run in a mode, or "".
func (m *model) obstacle(op *ir.Op, mode Mode) string {
	rule, storage := passquant.RuleOf(op), mode.activations()
	switch {
	case op.Is("tfl.while", "tfl.if"):
		return ""
	case op.Is(readOp, assignOp), m.castsFewIntegers(op):
	case !rule.Supports(storage) && (storage != tensor.Int8 || tableOperand(op) == nil),
		op.Is("tfl.svdf") && op.Str(tfl.Activation) != "RELU",
		passquant.IsLSTM(op) && op.Str(tfl.Activation) != "TANH",
		rule.Product != nil && rule.Product.Bias > 0 && !op.Operand(rule.Product.Bias).IsNone() && !passquant.IsRealConst(op.Operand(rule.Product.Bias)),
		rule.Product != nil && storage == tensor.Int16 && !passquant.IsRealConst(op.Operand(rule.Product.Weights)):
		return noKernel
	case hasProjectedPeepholes(op):
		return "TFLite's integer kernel is wrong for peepholes with a projection to another size"
	}
	for _, v := range passquant.Reals(op.Operands(), op.Results()) {
		switch r, ok := m.seen(v); {
		case !ok:
			return "no sample reached it"
		case !r.Finite():
			return "it has a constant that is not finite"
		}
	}
	return ""
}

// hasConstantWeights reports whether op is a convolution or a fully connected layer whose weights and bias are constants.
func hasConstantWeights(op *ir.Op) bool {
	product := passquant.RuleOf(op).Product
	return product != nil && product.Bias > 0 && len(op.Results()) == 1 && passquant.IsRealConst(op.Operand(product.Weights)) &&
		op.Operand(product.Weights).Rank() > product.Axis && op.Operand(product.Weights).Shape().Len() > 0 &&
		(op.Operand(product.Bias).IsNone() || passquant.IsRealConst(op.Operand(product.Bias)) &&
			op.Operand(product.Bias).Shape().Len() == op.Operand(product.Weights).Shape()[product.Axis])
}

// biasOf returns a copy of the bias of an op that hasConstantWeights; zeros if it has none.
func biasOf(op *ir.Op) []float32 {
	product := passquant.RuleOf(op).Product
	if bias := op.Operand(product.Bias); !bias.IsNone() {
		return slices.Clone(tensor.Data[float32](bias.Const()))
	}
	return make([]float32, op.Operand(product.Weights).Shape()[product.Axis])
}
