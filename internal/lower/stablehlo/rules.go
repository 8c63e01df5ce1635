// Package stablehlo gives the ops of StableHLO, CHLO and the check dialect their meaning.
package stablehlo

import (
	"strings"

	"github.com/quern-ml/quern/internal/dialect/core"
	hlo "github.com/quern-ml/quern/internal/dialect/stablehlo"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/tensor"
)

// Rules holds the meaning of each op.
var Rules = lower.Rules{}

// single is a rule with one result.
type single = func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value

func init() {
	for name, kind := range UnaryKinds {
		add(name, elementwise(func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value { return c.Unary(kind, in[0]) }))
	}
	for name, kind := range BinaryKinds {
		addBinary(name, func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value { return binary(c, kind, in[0], in[1]) })
	}
	addBinary("compare", compare)
	add("uniform_quantize", uniformQuantize)
	add("add", storedIf(addsExactly, onStored(func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value { return binary(c, core.Add, in[0], in[1]) })))
	for name, rule := range map[string]single{"dot": dot, "dot_general": dotGeneral, "convolution": convolution, "dynamic_conv": convolution} {
		add(name, storedIf(sumsExactly, lower.Single(rule)))
	}
	for name, rule := range otherElementwise {
		add(name, elementwise(rule))
	}
	addSpecialFunctions()
	for name, rule := range map[string]single{
		"bitcast_convert": bitcast, "broadcast": broadcast, "broadcast_in_dim": broadcastInDim, "dynamic_broadcast_in_dim": broadcastInDim,
		"concatenate": concatenate, "reshape": reshape, "dynamic_reshape": reshape, "transpose": transpose, "reverse": reverse,
		"slice": slice, "real_dynamic_slice": slice, "dynamic_slice": dynamicSlice, "dynamic_update_slice": dynamicUpdateSlice,
		"pad": pad, "dynamic_pad": pad, "gather": gather, "dynamic_gather": gather, "torch_index_select": indexSelect,
		"get_dimension_size": getDimensionSize, "set_dimension_size": setDimensionSize,
		"tuple": tuple, "get_tuple_element": tupleElement, "after_all": token, "create_token": token,
		"map": mapOp, "select_and_scatter": selectAndScatter, "rng": rng, "replica_id": processID, "partition_id": processID,
		"chlo.constant_like": constantLike,
	} {
		add(name, lower.Single(rule))
	}
	for name, rule := range map[string]lower.Rule{
		"iota": lower.Single(iotaOp), "dynamic_iota": lower.Single(iotaOp), "fft": lower.Single(fft),
		"chlo.ragged_dot": lower.Single(raggedDot), "einsum": lower.Single(einsum), "unary_einsum": lower.Single(einsum),
		"cholesky": lower.Single(cholesky), "triangular_solve": lower.Single(triangularSolve),
		"batch_norm_inference": lower.Single(batchNormInference), "batch_norm_training": batchNormTraining, "batch_norm_grad": batchNormGrad,
	} {
		add(name, expressed(rule))
	}
	for name, rule := range map[string]lower.Rule{
		"reduce": reduce, "reduce_window": reduceWindow, "scatter": scatter, "sort": sort, "chlo.top_k": topK, "chlo.scan": scan,
		"if": ifOp, "case": caseOp, "while": while, "composite": composite, "custom_call": customCall,
		"optimization_barrier": identity, "sdy.sharding_constraint": identity, "rng_bit_generator": rngBits,
		"all_gather": collective, "all_reduce": collective, "all_to_all": collective, "reduce_scatter": collective,
		"collective_broadcast": collective, "collective_reduce": collective, "collective_permute": collective, "cross-replica-sum": collective,
		"check.expect_eq": check, "check.expect_eq_const": check, "check.expect_close": check,
		"check.expect_almost_eq": check, "check.expect_almost_eq_const": check,
	} {
		add(name, rule)
	}
}

func add(name string, rule lower.Rule) { Rules[hlo.Qualified(name)] = rule }

// addBinary also adds CHLO's broadcasting form of the op.
func addBinary(name string, rule single) {
	plain := elementwise(rule)
	add(name, plain)
	add("chlo.broadcast_"+strings.TrimPrefix(name, "chlo."), func(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
		x, y := in[0], in[1]
		if axes := op.Ints("broadcast_dimensions"); len(axes) > 0 && x.Rank() < y.Rank() {
			x = placeAxes(c, x, axes, y.Rank())
		} else if len(axes) > 0 && y.Rank() < x.Rank() {
			y = placeAxes(c, y, axes, x.Rank())
		}
		return plain(c, op, []*ir.Value{x, y})
	})
}

func identity(_ *lower.Context, _ *ir.Op, in []*ir.Value) []*ir.Value { return in }

// resultType returns the element type in which a rule computes op's first result.
func resultType(op *ir.Op) tensor.DType {
	if q, ok := op.Result(0).Quant(); ok {
		return q.Expressed
	}
	return op.Result(0).DType()
}
