package fold

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// measures lists the ops whose result depends on a shape alone. Each returns nil if the shape is too open.
var measures = map[string]func(ir.TensorType) *tensor.Tensor{
	"tf.Shape": shapeOf, "tfl.shape": shapeOf, "tf.Rank": rankOf, "tfl.rank": rankOf, "tf.Size": sizeOf,
	"tf.VariableShape": heldShape, "tf.TensorListElementShape": heldShape,
}

func shapeOf(t ir.TensorType) *tensor.Tensor {
	if !t.Static() {
		return nil
	}
	return tensor.FromInts(tensor.Int64, t.Shape()...)
}

func rankOf(t ir.TensorType) *tensor.Tensor {
	if !t.Ranked() {
		return nil
	}
	return tensor.Scalar(int64(t.Rank()))
}

func sizeOf(t ir.TensorType) *tensor.Tensor {
	if !t.Static() {
		return nil
	}
	return tensor.Scalar(int64(t.Shape().Len()))
}

func heldShape(t ir.TensorType) *tensor.Tensor { return shapeOf(heldType(t)) }

// heldType returns the type of what a resource or a list holds, which is unranked if the type does not say.
func heldType(t ir.Type) ir.TensorType {
	held, _ := tf.Held(t)
	return held
}

func shapePatterns() []rewrite.Pattern {
	patterns := []rewrite.Pattern{{Root: "tf.ShapeN", Rewrite: splitShapeN}, {Rewrite: foldEmpty}}
	for name := range measures {
		patterns = append(patterns, rewrite.Pattern{Root: name, Rewrite: foldMeasure})
	}
	return patterns
}

// shape(x) → constant, if x's type decides it
func foldMeasure(b *ir.Builder, op *ir.Op) bool {
	result, value := op.Result(0), measures[op.Name()](op.Operand(0).Tensor())
	if value == nil || !result.DType().IsInteger() {
		return false
	}
	if result.Tensor().Static() && result.Shape().Len() == value.Len() {
		value = value.Reshape(result.Shape()...)
	}
	return rewrite.Replace(op, Constant(b, op, result.Type, ir.Dense(value.Convert(result.DType()))))
}

// ShapeN(static…, open…) → Shape(static)…, ShapeN(open…)
func splitShapeN(b *ir.Builder, op *ir.Op) bool {
	var open []*ir.Value
	var types []ir.Type
	for i, x := range op.Operands() {
		if !x.Tensor().Static() {
			open, types = append(open, x), append(types, op.Result(i).Type)
		}
	}
	if len(open) == len(op.Operands()) && len(open) > 1 {
		return false
	}
	var rest []*ir.Value
	if len(open) > 1 {
		rest = b.Op("tf.ShapeN", types, nil, open...).Results()
	}
	shapes := make([]*ir.Value, len(op.Operands()))
	for i, x := range op.Operands() {
		if len(rest) > 0 && !x.Tensor().Static() {
			shapes[i], rest = rest[0], rest[1:]
		} else {
			shapes[i] = b.Value("tf.Shape", op.Result(i).Type, nil, x)
		}
	}
	return rewrite.Replace(op, shapes...)
}

// a tf op whose results have no elements → constants
func foldEmpty(b *ir.Builder, op *ir.Op) bool {
	hasElements := func(v *ir.Value) bool { return !v.Tensor().Static() || v.Shape().Len() > 0 }
	if slices.ContainsFunc(op.Results(), hasElements) || op.Def.Dialect() != "tf" || !foldable(op) {
		return false
	}
	constants := make([]*ir.Value, len(op.Results()))
	for i, result := range op.Results() {
		constants[i] = Constant(b, op, result.Type, ir.DenseOf(result.Tensor(), tensor.New(result.DType(), result.Shape()...)))
	}
	return rewrite.Replace(op, constants...)
}
