package quern

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/stablehlo"
	lowertfl "github.com/quern-ml/quern/internal/lower/tfl"
	"github.com/quern-ml/quern/tensor"
)

// CustomOp computes a custom op. options holds the op's option bytes from the file, and an input that is left out is nil.
// It may be called from many goroutines at once. It must not change or keep its inputs, nor change its results once it has returned.
type CustomOp func(ctx context.Context, options []byte, inputs []*tensor.Tensor) ([]*tensor.Tensor, error)

// WithCustomOp gives the meaning of the custom op with this name, in place of any that is built in.
func WithCustomOp(name string, op CustomOp) Option { return func(s *settings) { s.custom[name] = op } }

const customOp = "tfl.custom"

func rulesWith(custom map[string]CustomOp) []lower.Rules {
	dispatch := func(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
		if compute := custom[op.Str("custom_code")]; compute != nil {
			return compute.lower(c, op, in)
		}
		return lowertfl.Rules[customOp](c, op, in)
	}
	return []lower.Rules{{customOp: dispatch}, lowertfl.Rules, stablehlo.Rules}
}

func (compute CustomOp) lower(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
	c.Defer()
	inputs := make([]*tensor.Tensor, len(in))
	for i, v := range in {
		if v != nil {
			inputs[i] = c.Known(v)
		}
	}
	options, err := tfl.CustomOptions(op)
	fail.On(err)
	outputs, err := compute(c.Cancel, options, inputs)
	if err == nil && len(outputs) != len(op.Results()) {
		err = fmt.Errorf("returned %d tensors, not %d", len(outputs), len(op.Results()))
	}
	results := make([]*ir.Value, len(outputs))
	for i := 0; i < len(outputs) && err == nil; i++ {
		if want := op.Result(i).DType(); outputs[i] == nil || outputs[i].DType() != want {
			err = fmt.Errorf("result %d is not a %v tensor", i, want)
		} else {
			results[i] = c.Const(outputs[i])
		}
	}
	if err != nil {
		fail.With("%s: %w", op.Str("custom_code"), err)
	}
	return results
}

// UnsupportedError lists every kind of op that keeps a model from running.
type UnsupportedError struct {
	Flex    []string // TensorFlow ops, which need all of TensorFlow
	EdgeTPU []string // code that is compiled for an Edge TPU
	Custom  []string // custom ops that WithCustomOp could supply
	Builtin []string // operators that quern does not know
}

func (e *UnsupportedError) Error() string {
	var parts []string
	add := func(names []string, kind, advice string) {
		if len(names) > 0 {
			parts = append(parts, fmt.Sprintf("%s %q (%s)", kind, names, advice))
		}
	}
	add(e.Flex, "Flex ops", "convert the source model with quern, which needs none")
	add(e.EdgeTPU, "Edge TPU ops", "use the model from before the Edge TPU compiler")
	add(e.Custom, "custom ops", "supply them with quern.WithCustomOp")
	add(e.Builtin, "builtin ops", "quern has those of TFLite 2.19")
	return "the model has ops that cannot run: " + strings.Join(parts, "; ")
}

func (f *file) checkOps() error {
	c, missing := lower.New(f.Rules...), map[string]*[]string{}
	var e UnsupportedError
	f.Module.Walk(func(op *ir.Op) {
		if !op.Is(customOp) {
			if c.Rule(op) == nil && op.Next() != nil && !op.Is(ir.FuncOp, "tfl.call_once") {
				missing[strings.TrimPrefix(op.Name(), "tfl.")] = &e.Builtin
			}
			return
		}
		switch name := op.Str("custom_code"); {
		case f.custom[name] != nil || lowertfl.Custom[name] != nil:
		case strings.HasPrefix(name, "Flex"):
			missing[name] = &e.Flex
		case strings.HasPrefix(name, "edgetpu"):
			missing[name] = &e.EdgeTPU
		default:
			missing[name] = &e.Custom
		}
	})
	if len(missing) == 0 {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(missing)) {
		*missing[name] = append(*missing[name], name)
	}
	return &e
}
