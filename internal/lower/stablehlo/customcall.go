package stablehlo

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

// target is what a custom call can name.
type target struct {
	operands, results int // the least of each
	rule              lower.Rule
}

var targets = map[string]target{
	"Sharding": {rule: identity}, "LayoutConstraint": {rule: identity}, "annotate_device_placement": {rule: identity},
	"mhlo.erf": {1, 1, clientCall}, "mhlo.tan": {1, 1, clientCall}, "mhlo.topk": {1, 2, topKCall},
	"shape_assertion": {1, 0, shapeAssertion},
	"ApproxTopK":      {2, 1, approximateTopK}, "stablehlo.dynamic_approx_top_k": {3, 1, approximateTopK},
	"stablehlo.dynamic_top_k":             {2, 2, topKCall},
	"stablehlo.dynamic_reduce_window":     {7, 1, dynamicReduceWindow},
	"stablehlo.dynamic_rng_bit_generator": {2, 2, rngBits},

	"lapack_potrf": {1, 2, potrf}, "lapack_trsm": {2, 1, trsm}, "lapack_getrf": {1, 3, getrf},
	"lapack_geqrf": {1, 2, geqrf}, "lapack_orgqr": {2, 1, orgqr}, "lapack_ungqr": {2, 1, orgqr},
	"lapack_syevd": {1, 3, syevd}, "lapack_gesdd": {1, 5, gesdd},
}

// lapackName matches a routine of JAX's with the letter for its element type.
var lapackName = regexp.MustCompile(`^(lapack_)[sdcz](\w+)_ffi$`)

func customCall(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
	name := op.Str("call_target_name")
	called := targets[lapackName.ReplaceAllString(name, "$1$2")]
	if customChecks[name] != nil {
		called = target{2, 0, checkCall}
	}
	fail.Unless(called.rule != nil, "calls %q, which is not supported", name)
	in = in[:max(len(in)-len(op.Ints("indices_of_shape_operands")), 0)] // the results' shapes follow from the other operands
	fail.Unless(len(in) >= called.operands && len(op.Results()) >= called.results, "calls %q with too few operands or results", name)
	return called.rule(c, op, in)
}

// setting returns an entry of a call's configuration, wherever the producer's version keeps that.
func setting(op *ir.Op, name string) ir.Attr {
	for _, holder := range []string{"backend_config", "mhlo.backend_config", "mhlo.attributes"} {
		if config, ok := op.Attr(holder).(ir.DictAttr); ok && config.Get(name) != nil {
			return config.Get(name)
		}
	}
	return nil
}

func intSetting(op *ir.Op, name string) int {
	n, ok := setting(op, name).(ir.IntAttr)
	fail.Unless(ok, "has no integer %s in its configuration", name)
	return int(n.Value)
}

// calledFunction returns the one function that a call names, which takes two scalars for each of n values.
func calledFunction(c *lower.Context, op *ir.Op, n, results int) *ir.Region {
	names, _ := op.Attr("called_computations").(ir.ArrayAttr)
	fail.Unless(len(names) == 1, "must name one function in called_computations")
	name, _ := names[0].(ir.SymbolAttr)
	region := c.Func(op, string(name))
	body := region.Entry()
	fail.Unless(body != nil && len(body.Args()) == 2*n && len(body.Last().Operands()) == results, "needs @%s to take %d arguments and return %d values", name, 2*n, results)
	return region
}

func checkCall(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
	expect(c.Known(in[0]), c.Known(in[1]), customChecks[op.Str("call_target_name")])
	return each(op.Results(), func(*ir.Value) *ir.Value { return c.Const(tensor.Scalar(true)) })
}

func clientCall(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
	return Rules["chlo"+strings.TrimPrefix(op.Str("call_target_name"), "mhlo")](c, op, in)
}

func topKCall(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
	if len(in) > 1 {
		return greatest(c, in[0], c.KnownInt(in[1]))
	}
	fail.Unless(setting(op, "largest") != ir.BoolAttr(false), "asks for the least values, which is not supported")
	return greatest(c, in[0], intSetting(op, "k"))
}

// approximateTopK is exact. Its operands are the values, their initial values, and k if that is not fixed.
func approximateTopK(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
	n, axis := len(in)/2, core.Axis(in[0], intSetting(op, "reduction_dim"))
	for _, v := range in[:n] {
		fail.Unless(v.Shape().Equal(in[0].Shape()), "cannot sort shapes %v and %v together", in[0].Shape(), v.Shape())
	}
	var k int
	switch declared := op.Result(0).Shape(); {
	case len(in) > 2*n:
		k = c.KnownInt(in[2*n])
	case axis < len(declared) && declared[axis] >= 0: // more than top_k, without aggregate_to_topk
		k = declared[axis]
	default:
		k = intSetting(op, "top_k")
	}
	return each(sortAlong(c, calledFunction(c, op, n, 1), in[:n], axis), func(x *ir.Value) *ir.Value { return c.SliceAxis(x, axis, 0, k) })
}

// dynamicReduceWindow has reduce_window's five lists as its last operands.
func dynamicReduceWindow(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
	n, rank := (len(in)-5)/2, in[0].Rank()
	list := func(i, length int) []int {
		values := c.KnownInts(in[2*n+i])
		fail.Unless(len(values) == length, "needs %d entries in operand %d, not %d", length, 2*n+i, len(values))
		return values
	}
	w := core.Window{Strides: list(1, rank), Spread: list(2, rank), Dilations: list(3, rank)}
	w.Low, w.High = compose.Pairs(list(4, 2*rank), rank)
	return reduceWindows(c, calledFunction(c, op, n, n), slices.Clone(in[:n]), slices.Clone(in[n:2*n]), list(0, rank), w)
}

func shapeAssertion(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
	if c.KnownInt(in[0]) == 0 {
		message := op.Str("error_message")
		for i, v := range in[1:] {
			message = strings.ReplaceAll(message, fmt.Sprintf("{%d}", i), strconv.Itoa(c.KnownInt(v)))
		}
		fail.With("%s", message)
	}
	return nil
}
