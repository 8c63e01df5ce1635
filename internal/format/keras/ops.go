package keras

import (
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
)

// These list keras.ops classes as "Class" or "Class:TensorFlowOp".
const (
	exactOps = "Abs Absolute:Abs Negative:Neg Square Sign Copy:Identity StopGradient ZerosLike OnesLike"
	floatOps = `Arccos:Acos Arccosh:Acosh Arcsin:Asin Arcsinh:Asinh Arctan:Atan Arctanh:Atanh Ceil Cos Cosh Erf Erfc Exp Expm1
		Floor Log Log1p Reciprocal Rsqrt Sin Sinh Sqrt Tan Tanh Relu Relu6 Selu Sigmoid Softplus Softsign`
	binaryOps     = "Add:AddV2 Subtract:Sub Multiply:Mul Maximum Minimum Power:Pow Mod:FloorMod FloorDivide:FloorDiv SquaredDifference"
	floatPairOps  = "Divide:RealDiv TrueDivide:RealDiv DivideNoNan:DivNoNan Arctan2:Atan2"
	comparisonOps = "Equal NotEqual Less LessEqual Greater GreaterEqual"
	logicalOps    = "LogicalAnd LogicalOr LogicalXor:NotEqual"
	reductionOps  = "Sum Prod Max Min Amax:Max Amin:Min"
	// activationOps gives, in place of an op, the activation's name.
	activationOps = `Silu:silu HardSigmoid:hard_sigmoid HardSilu:hard_silu LogSigmoid:log_sigmoid HardTanh:hard_tanh
		TanhShrink:tanh_shrink SparseSigmoid:sparse_sigmoid Mish:mish`
)

func addOps(list string, build func(c *call, op string) *ir.Value) {
	for entry := range strings.FieldsSeq(list) {
		class, _, _ := strings.Cut(entry, ":")
		op := entry[strings.Index(entry, ":")+1:]
		table{class: func(c *call) *ir.Value { return build(c, op) }}.addTo(operations)
	}
}

func init() {
	addOps(exactOps, func(c *call, op string) *ir.Value { return c.typed(c.Do(op, c.input())) })
	addOps(floatOps, func(c *call, op string) *ir.Value { return c.Do(op, c.x()) })
	addOps(activationOps, func(c *call, name string) *ir.Value { return activations[name](c, c.x()) })
	addOps(binaryOps, func(c *call, op string) *ir.Value { return c.Do(op, c.pair(0)...) })
	addOps(floatPairOps, func(c *call, op string) *ir.Value { return c.Do(op, c.castAll(c.pair(0), ir.F32)...) })
	addOps(comparisonOps, func(c *call, op string) *ir.Value { return c.As(op, ir.I1, nil, c.pair(0)...) })
	addOps(logicalOps, func(c *call, op string) *ir.Value { return c.Do(op, c.castAll(c.pair(0), ir.I1)...) })
	addOps("Any All", func(c *call, op string) *ir.Value { return c.reduceAsAsked(op, c.Cast(c.input(), ir.I1)) })
	addOps(reductionOps, func(c *call, op string) *ir.Value {
		if !c.option("initial").isNull() {
			fail.With("an initial value is not supported")
		}
		return c.reduceAsAsked(op, c.counted())
	})
	addOps("Argmax:ArgMax Argmin:ArgMin", func(c *call, op string) *ir.Value {
		x, axis := c.alongAxis(c.input())
		if y := c.As(op, ir.I32, nil, x, c.Int(axis)); !c.flag("keepdims") {
			return y
		} else {
			return c.expand(y, axis)
		}
	})
	addOps("Cumsum Cumprod", func(c *call, op string) *ir.Value {
		x, axis := c.alongAxis(c.counted())
		return c.Do(op, x, c.Int(axis))
	})
	mathOps.addTo(operations)
	shapeOps.addTo(operations)
	register(operations, "Split", (*call).splitOp)
	register(operations, "Unstack", func(c *call) []*ir.Value {
		x, axis := c.input(), c.option("axis").int()
		parts := c.split(x, axis, x.Shape()[fromFront(x, axis)[0]])
		for i, part := range parts {
			parts[i] = c.squeeze(part, axis)
		}
		return parts
	})
	register(operations, "TopK", func(c *call) []*ir.Value {
		results := c.Many("TopKV2", 2, c.input().Elem(), nil, c.input(), c.Int(c.need("k").int()))
		results[1].Type = results[0].Tensor().WithElem(ir.I32)
		return results
	})
}

var mathOps = table{
	"Cast ConvertToTensor": func(c *call) *ir.Value { return c.typed(c.input()) },
	"LogicalNot":           func(c *call) *ir.Value { return c.Do("LogicalNot", c.Cast(c.input(), ir.I1)) },
	"Matmul": func(c *call) *ir.Value {
		pair := c.pair(0)
		for i, flag := range []string{"transpose_a", "transpose_b"} {
			if c.flag(flag) {
				pair[i] = c.moveAxis(pair[i], -1, -2)
			}
		}
		return c.matmul(pair[0], pair[1])
	},
	"Einsum": func(c *call) *ir.Value {
		var operands []*ir.Value
		for _, arg := range c.args {
			operands = append(operands, c.Cast(c.operand(arg, nil), ir.F32))
		}
		return c.einsum(c.need("subscripts").text(), operands...)
	},
	"Where": func(c *call) *ir.Value {
		pair := c.pair(1)
		return c.where(c.input(), pair[0], pair[1])
	},
	"Clip": func(c *call) *ir.Value {
		x := c.input()
		return c.Do("Maximum", c.Do("Minimum", x, c.operand(c.need("x_max", "clip_value_max"), x)), c.operand(c.need("x_min", "clip_value_min"), x))
	},
	"Round": func(c *call) *ir.Value {
		if c.option("decimals").int() != 0 {
			fail.With("rounding to decimals is not supported")
		}
		return c.Do("Round", c.input())
	},
	"Mean": func(c *call) *ir.Value { return c.reduceAsAsked("Mean", c.x()) },
	"Var":  (*call).variance,
	"Std":  func(c *call) *ir.Value { return c.Do("Sqrt", c.variance()) },
	"Normalize": func(c *call) *ir.Value {
		if c.option("order").intOr(2) != 2 || !c.option("epsilon").isNull() {
			fail.With("only the default order and epsilon are supported")
		}
		return c.l2Normalize(c.x(), c.axes(c.x())...)
	},
	"Softmax": func(c *call) *ir.Value { return c.softmax(c.x(), nil, c.option("axis").intOr(-1)) },
	"LogSoftmax": func(c *call) *ir.Value {
		axis := c.option("axis").intOr(-1)
		return c.moveAxis(c.Do("LogSoftmax", c.moveAxis(c.x(), axis, -1)), -1, axis)
	},
	"Gelu":      func(c *call) *ir.Value { return c.gelu(c.x(), c.flag("approximate")) },
	"Elu":       func(c *call) *ir.Value { return c.elu(c.x(), c.option("alpha").floatOr(1)) },
	"LeakyRelu": func(c *call) *ir.Value { return c.leakyRelu(c.x(), c.option("negative_slope", "alpha").floatOr(0.2)) },
	"ReLU":      (*call).relu,
	"OneHot": func(c *call) *ir.Value {
		return c.typed(c.oneHot(c.Cast(c.input(), ir.I32), c.need("num_classes").int(), c.option("axis").intOr(-1)))
	},
	"MaxPool": spatial(pooling("MaxPool")), "AveragePool": spatial(pooling("AvgPool")),
	"Resize": spatial((*call).resizing),
}

var shapeOps = table{
	"Reshape": func(c *call) *ir.Value {
		return c.Do("Reshape", c.input(), c.Ints(c.need("newshape", "shape").ints()...))
	},
	"Ravel": func(c *call) *ir.Value { return c.reshape(c.input(), 0, -1) },
	"Transpose": func(c *call) *ir.Value {
		x, perm := c.input(), c.option("axes", "perm").ints()
		if perm == nil {
			perm = dims.Range(0, x.Rank())
			slices.Reverse(perm)
		}
		return c.Transpose(x, fromFront(x, perm...)...)
	},
	"Swapaxes": func(c *call) *ir.Value {
		x := c.input()
		perm, axes := dims.Range(0, x.Rank()), fromFront(x, c.need("axis1").int(), c.need("axis2").int())
		perm[axes[0]], perm[axes[1]] = axes[1], axes[0]
		return c.Transpose(x, perm...)
	},
	"Moveaxis": func(c *call) *ir.Value {
		return c.moveAxis(c.input(), c.need("source").int(), c.need("destination").int())
	},
	"ExpandDims": func(c *call) *ir.Value { return c.expand(c.input(), c.need("axis").int()) },
	"Squeeze": func(c *call) *ir.Value {
		x, axes := c.input(), c.option("axis").ints()
		if axes == nil {
			axes = slices.DeleteFunc(dims.Range(0, x.Rank()), func(axis int) bool { return x.Shape()[axis] != 1 })
		}
		return c.squeeze(x, axes...)
	},
	"Concatenate": func(c *call) *ir.Value { return c.Concat(c.option("axis").int(), c.listed()...) },
	"Stack": func(c *call) *ir.Value {
		return c.With("Pack", ir.Attrs{"axis": ir.I64Attr(c.option("axis").int())}, c.listed()...)
	},
	"BroadcastTo": func(c *call) *ir.Value { return c.Do("BroadcastTo", c.input(), c.Ints(c.need("shape").ints()...)) },
	"Tile": func(c *call) *ir.Value {
		x, multiples := c.input(), c.need("repeats", "multiples").ints()
		for x.Rank() >= 0 && x.Rank() < len(multiples) {
			x = c.expand(x, 0)
		}
		return c.Do("Tile", x, c.Ints(append(slices.Repeat([]int{1}, x.Rank()-len(multiples)), multiples...)...))
	},
	"Repeat": func(c *call) *ir.Value {
		x, axis := c.alongAxis(c.input())
		return c.repeat(x, axis, c.need("repeats").int())
	},
	"Flip": func(c *call) *ir.Value { return c.Do("ReverseV2", c.input(), c.Ints(c.axes(c.input())...)) },
	"Roll": func(c *call) *ir.Value {
		return c.Do("Roll", c.input(), c.Ints(c.need("shift").ints()...), c.Ints(c.need("axis").ints()...))
	},
	"Take": func(c *call) *ir.Value {
		x, axis := c.alongAxis(c.input())
		return c.Do("GatherV2", x, c.Do("FloorMod", c.Cast(c.operand(c.arg(1, "indices"), nil), ir.I32), c.Extent(x, axis)), c.Int(axis))
	},
	"Pad":     (*call).padOp,
	"GetItem": (*call).getItem,
	"DepthToSpace SpaceToDepth": spatial(func(c *call, x *ir.Value) *ir.Value {
		return c.With(c.layer.class, ir.Attrs{"block_size": ir.I64Attr(c.need("block_size").int())}, x)
	}),
}

// typed casts to the op's dtype, if it has one.
func (c *call) typed(x *ir.Value) *ir.Value {
	name := c.kwargs.field("dtype")
	if c.layer.isOp() {
		name = c.option("dtype")
	}
	if name.text() == "" {
		return x
	}
	return c.Cast(x, elemType(name))
}

// counted returns the input, with bools as integers.
func (c *call) counted() *ir.Value {
	if x := c.typed(c.input()); x.Elem() != ir.I1 {
		return x
	}
	return c.Cast(c.input(), ir.I32)
}

func (c *call) castAll(values []*ir.Value, elem ir.Type) []*ir.Value {
	for i, v := range values {
		values[i] = c.Cast(v, elem)
	}
	return values
}

// promote gives the operands one type: a float if any is one, and else the widest.
func (c *call) promote(args ...value) []*ir.Value {
	var like *ir.Value
	for _, arg := range args {
		if t := arg.tensor(); t != nil && (like == nil || t.DType() > like.DType()) {
			like = t
		}
	}
	operands := make([]*ir.Value, len(args))
	for i, arg := range args {
		operands[i] = c.operand(arg, like)
	}
	rank := func(v *ir.Value) int {
		if v.DType().IsFloat() {
			return 100 + v.DType().Bits()
		}
		return v.DType().Bits()
	}
	return c.castAll(operands, slices.MaxFunc(operands, func(x, y *ir.Value) int { return rank(x) - rank(y) }).Elem())
}

// pair returns the two operands from the given place on.
func (c *call) pair(first int) []*ir.Value {
	if c.layer.class == "TensorFlowOpLayer" {
		// Its constants are listed apart, by their places.
		operands, constants := c.arg(0).leaves(), c.layer.config.field("constants")
		for _, place := range constants.keys() {
			operands = slices.Insert(operands, value{place}.int(), constants.field(place))
		}
		return c.promote(operands[first:]...)
	}
	return c.promote(c.arg(first, "x1", "x"), c.arg(first+1, "x2", "y", "b", "other"))
}

func (c *call) listed() []*ir.Value { return c.promote(c.arg(0, "xs").list()...) }

// axes returns all of x's if the op names none.
func (c *call) axes(x *ir.Value) []int {
	if axes := c.option("axis"); !axes.isNull() {
		return axes.ints()
	}
	return dims.Range(0, x.Rank())
}

// alongAxis flattens x if the op names no axis.
func (c *call) alongAxis(x *ir.Value) (*ir.Value, int) {
	if axis := c.option("axis"); !axis.isNull() {
		return x, fromFront(x, axis.int())[0]
	}
	return c.reshape(x, 0, -1), 0
}

func (c *call) reduceAsAsked(op string, x *ir.Value) *ir.Value {
	return c.reduce(op, x, c.flag("keepdims"), c.axes(x)...)
}

func (c *call) variance() *ir.Value {
	x := c.x()
	return c.reduceAsAsked("Mean", c.Do("SquaredDifference", x, c.reduce("Mean", x, true, c.axes(x)...)))
}

func (c *call) splitOp() []*ir.Value {
	x, axis, cuts := c.input(), c.option("axis").int(), c.need("indices_or_sections", "num_or_size_splits")
	if cuts.items() == nil {
		return c.split(x, axis, cuts.int())
	}
	sizes := cuts.ints()
	if c.layer.isOp() {
		for i := len(sizes) - 1; i > 0; i-- {
			sizes[i] -= sizes[i-1]
		}
		sizes = append(sizes, -1)
	}
	return c.Many("SplitV", len(sizes), x.Elem(), nil, x, c.Ints(sizes...), c.Int(axis))
}

func (c *call) padOp() *ir.Value {
	x, widths := c.input(), flatInts(c.need("pad_width", "paddings"))
	if len(widths) <= 2 {
		widths = slices.Repeat(widths, 2*x.Rank()/len(widths))
	}
	if mode := strings.ToUpper(c.option("mode").text()); mode == "REFLECT" || mode == "SYMMETRIC" {
		return c.With("MirrorPad", ir.Attrs{"mode": ir.StringAttr(mode)}, x, c.pairs(widths))
	} else if mode != "" && mode != "CONSTANT" {
		fail.With("the mode %s is not supported", mode)
	}
	if fill := c.arg(1, "constant_values"); fill.tensor() != nil || fill.float() != 0 {
		return c.Do("PadV2", x, c.pairs(widths), c.operand(fill, x))
	}
	return c.pad(x, widths)
}

func (c *call) getItem() *ir.Value {
	var entries []index
	for _, item := range c.arg(1, "key", "slice_spec").list() {
		switch bounds := item.field("config").or(item); {
		case item.isNull():
			entries = append(entries, index{newAxis: true})
		case item.class() == "__ellipsis__":
			entries = append(entries, index{ellipsis: true})
		case bounds.has("start"):
			begin, end := bounds.field("start"), bounds.field("stop")
			entries = append(entries, index{begin: begin.int(), end: end.int(), step: bounds.field("step").int(), hasBegin: !begin.isNull(), hasEnd: !end.isNull()})
		default:
			entries = append(entries, index{begin: item.int(), end: item.int() + 1, hasBegin: true, hasEnd: item.int() != -1, single: true})
		}
	}
	return c.subscript(c.input(), entries)
}

// tensorFlowOps maps the functions that Keras 2 wraps as layers, and the ops that it wrapped before 2.4, to keras.ops classes.
var tensorFlowOps = map[string]string{
	"__operators__.add": "Add", "math.add": "Add", "math.subtract": "Subtract", "math.multiply": "Multiply",
	"math.truediv": "Divide", "math.divide": "Divide", "math.maximum": "Maximum", "math.minimum": "Minimum", "math.pow": "Power",
	"math.squared_difference": "SquaredDifference", "math.negative": "Negative", "math.abs": "Abs", "math.square": "Square",
	"math.sqrt": "Sqrt", "math.rsqrt": "Rsqrt", "math.exp": "Exp", "math.log": "Log", "math.tanh": "Tanh", "math.sigmoid": "Sigmoid",
	"math.sin": "Sin", "math.cos": "Cos", "math.softplus": "Softplus", "math.reduce_mean": "Mean", "math.reduce_sum": "Sum",
	"math.reduce_max": "Max", "math.reduce_min": "Min", "math.greater": "Greater", "math.less": "Less", "math.equal": "Equal",
	"math.not_equal": "NotEqual", "nn.relu": "Relu", "nn.relu6": "Relu6", "nn.silu": "Silu", "nn.gelu": "Gelu", "nn.elu": "Elu",
	"nn.leaky_relu": "LeakyRelu", "nn.softmax": "Softmax", "cast": "Cast", "identity": "Copy", "clip_by_value": "Clip",
	"concat": "Concatenate", "stack": "Stack", "split": "Split", "reshape": "Reshape", "expand_dims": "ExpandDims", "tile": "Tile",
	"compat.v1.squeeze": "Squeeze", "compat.v1.transpose": "Transpose", "compat.v1.pad": "Pad", "linalg.matmul": "Matmul",
	"__operators__.getitem": "GetItem",
	"Add":                   "Add", "AddV2": "Add", "Sub": "Subtract", "Mul": "Multiply", "RealDiv": "Divide", "Relu": "Relu", "Relu6": "Relu6",
	"Sigmoid": "Sigmoid", "Tanh": "Tanh",
}
