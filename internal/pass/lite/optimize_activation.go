package lite

import (
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
)

// interval is the range to which an op clamps.
type interval struct{ low, high float64 }

func (r interval) intersect(other interval) interval {
	return interval{max(r.low, other.low), min(r.high, other.high)}
}

// clampKind is a clamp that has an op of its own, and perhaps a name as a fused activation.
type clampKind struct {
	interval
	op, activation string
}

var clampKinds = []clampKind{
	{interval{0, math.Inf(1)}, "tfl.relu", "RELU"},
	{interval{0, 6}, "tfl.relu6", "RELU6"},
	{interval{-1, 1}, "tfl.relu_n1_to_1", "RELU_N1_TO_1"},
	{interval{0, 1}, "tfl.relu_0_to_1", ""},
}

var (
	clampOps = []string{"tfl.relu", "tfl.relu6", "tfl.relu_n1_to_1", "tfl.relu_0_to_1", "tfl.minimum", "tfl.maximum"}
	// activationHosts are the ops whose kernels apply a fused activation.
	activationHosts = slices.Concat(arithmetic, affineOps, []string{"tfl.average_pool_2d", "tfl.max_pool_2d"})

	activationPatterns = slices.Concat(
		on(nameClamp, clampOps...),
		on(fuseActivation, clampOps...),
		on(activateBeforeMoving, clampOps[:3]...),
		on(dropNeedlessRelu, "tfl.relu"),
	)
)

func findClamp(test func(clampKind) bool) (clampKind, bool) {
	if i := slices.IndexFunc(clampKinds, test); i >= 0 {
		return clampKinds[i], true
	}
	return clampKind{}, false
}

// clampOf returns the range to which op clamps its first operand, if that is all it does.
func clampOf(op *ir.Op) (interval, bool) {
	if !op.Is(clampOps...) || op.Operand(0).Type != op.Result(0).Type {
		return interval{}, false
	}
	if kind, ok := findClamp(func(k clampKind) bool { return op.Is(k.op) }); ok {
		return kind.interval, true
	}
	bound, ok := splat(op.Operand(1))
	if ok = ok && givesFloat32(op); op.Is("tfl.minimum") {
		return interval{math.Inf(-1), bound}, ok
	}
	return interval{bound, math.Inf(1)}, ok
}

// minimum(maximum(x, 0), 6) → relu6(x), and likewise for each clamp that has an op
func nameClamp(b builder, op *ir.Op) bool {
	outer, ok := clampOf(op)
	if !ok {
		return false
	}
	x := op.Operand(0)
	if inner, ok := clampOf(x.Op()); ok {
		if kind, ok := findClamp(func(k clampKind) bool { return k.interval == outer.intersect(inner) }); ok {
			return b.replace(op, kind.op, nil, x.Op().Operand(0))
		}
	}
	kind, ok := findClamp(func(k clampKind) bool { return k.interval == outer })
	return ok && !op.Is(kind.op) && b.replace(op, kind.op, nil, x)
}

// relu(op(…)) → op(…) with a fused activation
func fuseActivation(_ builder, op *ir.Op) bool {
	host := sole(op.Operand(0), activationHosts...)
	joint, ok := clampOf(op)
	if host == nil || !ok {
		return false
	}
	if tfl.Activated(host) {
		present, ok := findClamp(func(k clampKind) bool { return k.activation == host.Str(tfl.Activation) })
		if !ok {
			return false
		}
		joint = joint.intersect(present.interval)
	}
	kind, _ := findClamp(func(k clampKind) bool { return k.interval == joint })
	if kind.activation == "" {
		return false
	}
	host.SetAttr(tfl.Activation, ir.StringAttr(kind.activation))
	return absorb(op, host)
}

// relu(reshape(x)) → reshape(relu(x)), where the activation may meet an op that can fuse it
func activateBeforeMoving(b builder, op *ir.Op) bool {
	move := sole(op.Operand(0), "tfl.reshape", "tfl.squeeze", "tfl.expand_dims", "tfl.transpose")
	if move == nil || move.Operand(0).Elem() != op.Result(0).Elem() {
		return false
	}
	x := move.Operand(0)
	return rewrite.Replace(op, b.like(move, op.Result(0).Type, slices.Concat([]*ir.Value{b.like(op, x.Type, x)}, move.Operands()[1:])...))
}

// relu(x) → x, where x cannot be negative
func dropNeedlessRelu(_ builder, op *ir.Op) bool {
	return op.Operand(0).Op().Is("tfl.squared_difference", "tfl.square", "tfl.abs", "tfl.exp", "tfl.logistic") && rewrite.Forward(op, op.Operand(0))
}
