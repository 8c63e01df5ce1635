package tf

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/pass/fold"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// Canonical gives each computation one spelling, so that later passes need to know only that.
var Canonical = slices.Concat(patterns(newerOps), patterns(simplerArithmetic), patterns(simplerMovement), patterns(knownBranches))

// become replaces op by another with the same results.
func become(b tf.Builder, op *ir.Op, name string, attrs ir.Attrs, operands ...*ir.Value) bool {
	return rewrite.Replace(op, b.Op("tf."+name, ir.TypesOf(op.Results()), attrs, operands...).Results()...)
}

// renamed is like become, and keeps the attributes.
func renamed(b tf.Builder, op *ir.Op, name string, operands ...*ir.Value) bool {
	return rewrite.Replace(op, b.Insert(ir.NewOp("tf."+name, op.Loc, operands, ir.TypesOf(op.Results()), op.Attrs)).Results()...)
}

var newerOps = map[string]func(b tf.Builder, op *ir.Op) bool{
	"Add": func(b tf.Builder, op *ir.Op) bool {
		return op.Result(0).DType() != tensor.String && renamed(b, op, "AddV2", op.Operands()...)
	},
	"BiasAddV1": func(b tf.Builder, op *ir.Op) bool {
		return become(b, op, "BiasAdd", ir.Attrs{"data_format": ir.StringAttr("NHWC")}, op.Operands()...)
	},
	"Concat": func(b tf.Builder, op *ir.Op) bool {
		return renamed(b, op, "ConcatV2", append(op.Operands()[1:], op.Operand(0))...)
	},
	"BatchMatMul": func(b tf.Builder, op *ir.Op) bool {
		return op.Operand(0).Tensor().Static() && op.Operand(1).Tensor().Static() && renamed(b, op, "BatchMatMulV2", op.Operands()...)
	},
	"BatchMatMulV2": func(b tf.Builder, op *ir.Op) bool {
		x, y := op.Operand(0), op.Operand(1)
		return x.Rank() == 2 && y.Rank() == 2 && !x.DType().IsComplex() &&
			become(b, op, "MatMul", ir.Attrs{"transpose_a": op.Attr("adj_x"), "transpose_b": op.Attr("adj_y")}, x, y)
	},
	"BatchToSpace SpaceToBatch": func(b tf.Builder, op *ir.Op) bool {
		block := b.Const(tensor.FromInts(tensor.Int64, op.Int("block_size"), op.Int("block_size")))
		return become(b, op, op.Name()[len("tf."):]+"ND", nil, op.Operand(0), block, op.Operand(1))
	},
	"MatrixSetDiag": func(b tf.Builder, op *ir.Op) bool {
		return become(b, op, "MatrixSetDiagV3", ir.Attrs{"align": ir.StringAttr("RIGHT_LEFT")}, append(op.Operands(), b.Int(0))...)
	},
	"MatrixSetDiagV2": func(b tf.Builder, op *ir.Op) bool {
		return become(b, op, "MatrixSetDiagV3", ir.Attrs{"align": ir.StringAttr("LEFT_LEFT")}, op.Operands()...)
	},
	"NonMaxSuppressionV3": func(b tf.Builder, op *ir.Op) bool {
		results, unpadded := []ir.Type{op.Result(0).Type, ir.Tensor(ir.I32)}, ir.Attrs{"pad_to_max_output_size": ir.BoolAttr(false)}
		return rewrite.Replace(op, b.Op("tf.NonMaxSuppressionV4", results, unpadded, op.Operands()...).Result(0))
	},
	"FusedBatchNorm FusedBatchNormV2": func(b tf.Builder, op *ir.Op) bool {
		results := append(ir.TypesOf(op.Results()), ir.Unranked(ir.F32))
		return rewrite.Replace(op, b.Insert(ir.NewOp("tf.FusedBatchNormV3", op.Loc, op.Operands(), results, op.Attrs)).Results()...)
	},
}

var opposites = map[string]string{
	"tf.Equal": "NotEqual", "tf.NotEqual": "Equal", "tf.Less": "GreaterEqual", "tf.GreaterEqual": "Less",
	"tf.Greater": "LessEqual", "tf.LessEqual": "Greater",
}

var simplerArithmetic = map[string]func(b tf.Builder, op *ir.Op) bool{
	// x + −y → x − y
	"AddV2": func(b tf.Builder, op *ir.Op) bool {
		for side := range 2 {
			if neg := op.Operand(side).From("tf.Neg"); neg != nil {
				return become(b, op, "Sub", nil, op.Operand(1-side), neg.Operand(0))
			}
		}
		return false
	},
	// x − −y → x + y
	"Sub": func(b tf.Builder, op *ir.Op) bool {
		neg := op.Operand(1).From("tf.Neg")
		return neg != nil && become(b, op, "AddV2", nil, op.Operand(0), neg.Operand(0))
	},
	// x ÷ √y → x × rsqrt(y)
	"Div RealDiv": func(b tf.Builder, op *ir.Op) bool {
		root := op.Operand(1).From("tf.Sqrt")
		return root != nil && become(b, op, "Mul", nil, op.Operand(0), b.Value("tf.Rsqrt", root.Result(0).Type, nil, root.Operand(0)))
	},
	// (x − y)² → squared difference
	"Square": func(b tf.Builder, op *ir.Op) bool {
		sub := op.Operand(0).From("tf.Sub")
		return sub != nil && !op.Result(0).DType().IsComplex() && become(b, op, "SquaredDifference", nil, sub.Operands()...)
	},
	// log(softmax(x)) → log_softmax(x)
	"Log": func(b tf.Builder, op *ir.Op) bool {
		softmax := op.Operand(0).From("tf.Softmax")
		return softmax != nil && become(b, op, "LogSoftmax", nil, softmax.Operand(0))
	},
	// f(f(x)) → x
	"Neg Conj Invert": undoesItself,
	// not(x < y) → x ≥ y, except for floats, where neither holds of a NaN
	"LogicalNot": func(b tf.Builder, op *ir.Op) bool {
		inner := op.Operand(0).Op()
		if inner == nil || opposites[inner.Name()] == "" || inner.Operand(0).DType().IsFloat() && !inner.Is("tf.Equal", "tf.NotEqual") {
			return undoesItself(b, op)
		}
		return become(b, op, opposites[inner.Name()], ir.Attrs{"incompatible_shape_error": inner.Attr("incompatible_shape_error")}, inner.Operands()...)
	},
	// f(f(x)) → f(x)
	"Abs Ceil Floor Relu Relu6 Rint Round Sign OnesLike ZerosLike": func(_ tf.Builder, op *ir.Op) bool {
		return op.Operand(0).From(op.Name()) != nil && rewrite.Forward(op, op.Operand(0))
	},
	// max(x, 0) → relu(x)
	"Maximum": func(b tf.Builder, op *ir.Op) bool {
		x, bound := op.Operand(0), op.Operand(1)
		return x.DType().IsFloat() && bound.Rank() == 0 && fold.IsSplat(bound, 0) && become(b, op, "Relu", nil, x)
	},
	// relu(min(x, 6)) → relu6(x)
	"Relu": func(b tf.Builder, op *ir.Op) bool {
		least := op.Operand(0).From("tf.Minimum")
		return least != nil && least.Operand(1).Rank() == 0 && fold.IsSplat(least.Operand(1), 6) && become(b, op, "Relu6", nil, least.Operand(0))
	},
	"ToBool": func(_ tf.Builder, op *ir.Op) bool {
		return op.Operand(0).Rank() == 0 && rewrite.Forward(op, op.Operand(0))
	},
}

func undoesItself(_ tf.Builder, op *ir.Op) bool {
	inner := op.Operand(0).From(op.Name())
	return inner != nil && rewrite.Forward(op, inner.Operand(0))
}

var simplerMovement = map[string]func(b tf.Builder, op *ir.Op) bool{
	// reshape(reshape(x)) → reshape(x)
	"Reshape": func(b tf.Builder, op *ir.Op) bool {
		inner := op.Operand(0).From("tf.Reshape")
		return inner != nil && renamed(b, op, "Reshape", inner.Operand(0), op.Operand(1))
	},
	// transpose(transpose(x, p), p⁻¹) → x
	"Transpose": func(_ tf.Builder, op *ir.Op) bool {
		inner := op.Operand(0).From("tf.Transpose")
		if inner == nil || inner.Operand(1).Const() == nil || op.Operand(1).Const() == nil {
			return false
		}
		first := inner.Operand(1).Const().Ints()
		for i, axis := range op.Operand(1).Const().Ints() {
			if slices.Index(first, i) != axis {
				return false
			}
		}
		return rewrite.Forward(op, inner.Operand(0))
	},
	"Bitcast": func(b tf.Builder, op *ir.Op) bool { return rewrite.Forward(op, op.Operand(0)) || undoesItself(b, op) },
	"AddN": func(_ tf.Builder, op *ir.Op) bool {
		return len(op.Operands()) == 1 && rewrite.Forward(op, op.Operand(0))
	},
}

var knownBranches = map[string]func(b tf.Builder, op *ir.Op) bool{
	// if(constant) → call of the branch that it takes
	"If Case": func(b tf.Builder, op *ir.Op) bool {
		branches, ok := op.Attr("branches").(ir.ArrayAttr)
		if !ok {
			branches = ir.ArrayAttr{op.Attr("then_branch"), op.Attr("else_branch")}
		}
		taken, call := takenBranch(op, len(branches)), "StatefulPartitionedCall"
		if op.Bool("is_stateless") {
			call = "PartitionedCall"
		}
		return taken >= 0 && become(b, op, call, ir.Attrs{"f": branches[taken]}, op.Operands()[1:]...)
	},
	// if(constant) → the ops of the region that it takes
	"IfRegion CaseRegion": func(b tf.Builder, op *ir.Op) bool {
		taken := takenBranch(op, len(op.Regions()))
		if taken < 0 {
			return false
		}
		body := op.Region(taken).Entry()
		for body.First() != body.Last() {
			b.Insert(body.First())
		}
		return rewrite.Replace(op, body.Last().Operands()...)
	},
}

// takenBranch returns −1 unless the choice is a constant scalar.
func takenBranch(op *ir.Op, count int) int {
	choice := op.Operand(0).Const()
	switch {
	case choice == nil || choice.Rank() != 0 || choice.DType() == tensor.String:
		return -1
	case op.Is("tf.If", "tf.IfRegion") && choice.Float(0) != 0:
		return 0
	case op.Is("tf.If", "tf.IfRegion") || choice.Int(0) < 0 || choice.Int(0) >= int64(count):
		return count - 1
	}
	return int(choice.Int(0))
}
