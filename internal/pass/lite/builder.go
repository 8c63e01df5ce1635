package lite

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// builder creates tfl ops and works out their result types.
type builder struct{ *ir.Builder }

// on returns a rewrite as one pattern for each op at which it can start.
func on(apply func(b builder, op *ir.Op) bool, roots ...string) []rewrite.Pattern {
	patterns := make([]rewrite.Pattern, len(roots))
	for i, root := range roots {
		patterns[i] = rewrite.Pattern{Root: root, Rewrite: func(b *ir.Builder, op *ir.Op) bool { return apply(builder{b}, op) }}
	}
	return patterns
}

// before returns a builder that inserts ahead of another op.
func (b builder) before(op *ir.Op) builder {
	moved := ir.Before(op)
	moved.Created = b.Created
	return builder{moved}
}

// replace puts a new op with the same result types in op's place.
func (b builder) replace(op *ir.Op, name string, attrs ir.Attrs, operands ...*ir.Value) bool {
	return rewrite.Replace(op, b.Op(name, ir.TypesOf(op.Results()), attrs, operands...).Results()...)
}

// like returns the result of an op with op's name and attributes.
func (b builder) like(op *ir.Op, result ir.Type, operands ...*ir.Value) *ir.Value {
	return b.Insert(ir.NewOp(op.Name(), b.Loc, operands, []ir.Type{result}, op.Attrs)).Result(0)
}

// absorb erases op, whose work its producer now does.
func absorb(op, producer *ir.Op) bool {
	producer.Loc, producer.Result(0).Type = op.Loc, op.Result(0).Type
	return rewrite.Replace(op, producer.Result(0))
}

// setOperand changes an operand and erases the constant that it was, if that is now unused, so that old weights are freed at once.
func setOperand(op *ir.Op, i int, v *ir.Value) {
	old := op.Operand(i)
	if op.SetOperand(i, v); isConst(old) && !old.Used() {
		old.Op().Erase()
	}
}

// compute returns the constant that build derives from other constants, or nil if their shapes or types do not suit it.
func compute(build func(c *lower.Context) *ir.Value) (result *tensor.Tensor) {
	c := lower.New()
	if c.Try(func() { result = build(c).Const() }) != nil {
		return nil
	}
	return result
}

// The two ops that hold a plain constant. Each rewrite uses the one that upstream's does, so that the printed forms agree.
const (
	arithConst  = "arith.constant"
	pseudoConst = "tfl.pseudo_const"
)

func (b builder) constantOp(name string, t *tensor.Tensor) *ir.Value {
	return b.Constant(name, ir.Dense(t))
}

func (b builder) constant(t *tensor.Tensor) *ir.Value { return b.constantOp(arithConst, t) }

func (b builder) ints(values ...int) *ir.Value {
	return b.constant(tensor.FromInts(tensor.Int32, values...))
}

func (b builder) longs(values ...int) *ir.Value {
	return b.constant(tensor.FromInts(tensor.Int64, values...))
}

func (b builder) index(n int) *ir.Value { return b.constant(tensor.Scalar(int32(n))) }

// number returns a scalar with v's element type.
func (b builder) number(v *ir.Value, x float64) *ir.Value {
	return b.constant(tensor.FromFloats(v.DType(), x).Reshape())
}

// paddings returns the table of a pad op.
func (b builder) paddings(low, high []int) *ir.Value {
	var table []int
	for axis := range low {
		table = append(table, low[axis], high[axis])
	}
	return b.constant(tensor.FromInts(tensor.Int32, table...).Reshape(len(low), 2))
}

func (b builder) none() *ir.Value {
	return b.Value("tfl.no_value", ir.None, ir.Attrs{"value": ir.UnitAttr{}})
}

func (b builder) cast(x *ir.Value, dtype tensor.DType) *ir.Value {
	if x.DType() == dtype {
		return x
	}
	if t := x.Const(); t != nil {
		return b.constant(t.Convert(dtype))
	}
	return b.Value("tfl.cast", x.Tensor().WithElem(ir.Scalar(dtype)), nil, x)
}

// reshape returns x in another shape, reading past a reshape that made x.
func (b builder) reshape(x *ir.Value, shape ...int) *ir.Value {
	result := x.Tensor().WithShape(shape...)
	if inner := x.From("tfl.reshape"); inner != nil && x.Type != result {
		x = inner.Operand(0)
	}
	if x.Type == result {
		return x
	}
	return b.reshapeOp(x, shape...)
}

func (b builder) reshapeOp(x *ir.Value, shape ...int) *ir.Value {
	return b.Value("tfl.reshape", x.Tensor().WithShape(shape...), nil, x, b.ints(shape...))
}

func (b builder) transpose(x *ir.Value, perm ...int) *ir.Value {
	if slices.IsSorted(perm) {
		return x
	}
	return b.Value("tfl.transpose", permutedType(x, perm), nil, x, b.ints(perm...))
}

func (b builder) concat(axis int, parts ...*ir.Value) *ir.Value {
	if len(parts) == 1 {
		return parts[0]
	}
	shape := slices.Clone(parts[0].Shape())
	for _, part := range parts[1:] {
		shape[axis] += part.Shape()[axis]
	}
	return b.Value("tfl.concatenation", parts[0].Tensor().WithShape(shape...), ir.Attrs{"axis": ir.I32Attr(axis), tfl.Activation: tfl.NoActivation}, parts...)
}

func (b builder) gather(x, indices *ir.Value, axis, batch int) *ir.Value {
	shape := slices.Concat(x.Shape()[:axis], indices.Shape()[batch:], x.Shape()[axis+1:])
	return b.Value("tfl.gather", x.Tensor().WithShape(shape...), ir.Attrs{"axis": ir.I32Attr(axis), "batch_dims": ir.I32Attr(batch)}, x, indices)
}

// reduce combines the entries along the axes, which stay with extent 1.
func (b builder) reduce(name string, x *ir.Value, axes ...int) *ir.Value {
	shape := slices.Clone(x.Shape())
	for _, axis := range axes {
		shape[axis] = 1
	}
	return b.Value(name, x.Tensor().WithShape(shape...), ir.Attrs{"keep_dims": ir.BoolAttr(true)}, x, b.ints(axes...))
}

func denseAttrs(keepRank bool) ir.Attrs {
	return ir.Attrs{tfl.Activation: tfl.NoActivation, "keep_num_dims": ir.BoolAttr(keepRank), "weights_format": ir.StringAttr("DEFAULT")}
}

// apply creates an elementwise op whose operands broadcast.
func (b builder) apply(name string, operands ...*ir.Value) *ir.Value {
	elem := operands[len(operands)-1].Elem()
	if slices.Contains(comparisons, name) {
		elem = ir.I1
	}
	var attrs ir.Attrs
	if slices.Contains(arithmetic, name) {
		attrs = ir.Attrs{tfl.Activation: tfl.NoActivation}
	}
	return b.Value(name, broadcastType(operands...).WithElem(elem), attrs, operands...)
}

func (b builder) add(x, y *ir.Value) *ir.Value { return b.apply("tfl.add", x, y) }
func (b builder) sub(x, y *ir.Value) *ir.Value { return b.apply("tfl.sub", x, y) }
func (b builder) mul(x, y *ir.Value) *ir.Value { return b.apply("tfl.mul", x, y) }
func (b builder) div(x, y *ir.Value) *ir.Value { return b.apply("tfl.div", x, y) }

func (b builder) where(condition, x, y *ir.Value) *ir.Value {
	return b.apply("tfl.select_v2", condition, x, y)
}

func (b builder) clamp(x, least, greatest *ir.Value) *ir.Value {
	return b.apply("tfl.minimum", b.apply("tfl.maximum", x, least), greatest)
}
