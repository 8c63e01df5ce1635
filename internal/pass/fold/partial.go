package fold

import (
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// extent names one axis of a value.
type extent struct {
	of   *ir.Value
	axis int
}

// plain returns the facts about the results of an op that is not control flow, or nil.
func (s *inference) plain(op *ir.Op, in []fact) []fact {
	switch {
	case len(op.Results()) == 0:
		return nil
	case op.Is("tf.Identity", "tf.IdentityN", "tf.StopGradient", "tf.Snapshot") && len(in) == len(op.Results()):
		return in
	case op.Is("tf.Shape", "tf.ShapeN", "tfl.shape") && len(in) == len(op.Results()):
		return s.shapes(op, in)
	case strings.HasPrefix(op.Name(), "tf.TensorList") || op.Is("tf.EmptyTensorList"):
		return listResults(op, in)
	}
	if facts := s.moved(op, in); facts != nil {
		return facts
	}
	if len(op.Results()) == 1 && len(in) > 0 {
		if f := s.direct(op, in); f.typ.Ranked() {
			return []fact{f}
		}
	}
	if !op.Has(ir.Pure) && slices.ContainsFunc(in, func(f fact) bool { return ir.DTypeOf(f.typ) == tensor.Invalid }) {
		return nil
	}
	return s.results(op, in)
}

func (s *inference) shapes(op *ir.Op, in []fact) []fact {
	facts := make([]fact, len(in))
	for i, f := range in {
		if dtype := op.Result(i).DType(); f.typ.Ranked() && dtype.IsInteger() {
			shape := slices.Clone(f.typ.Shape())
			for axis := range shape {
				if shape[axis] == ir.Dynamic {
					s.extents = append(s.extents, extent{op.Operand(i), axis})
					shape[axis] = firstUnknown - len(s.extents)
				}
			}
			facts[i] = marked(tensor.FromInts(dtype, shape...))
		}
	}
	return facts
}

// moved follows the known elements of index-like values through an op that only moves elements, by running it on the marks.
func (s *inference) moved(op *ir.Op, in []fact) []fact {
	var data int // how many operands hold elements; the rest say where they go
	switch op.Name() {
	case "tf.Pack", "tfl.pack", "tfl.concatenation":
		data = len(in)
	case "tf.ConcatV2":
		data = len(in) - 1
	case "tf.StridedSlice", "tf.Slice", "tf.GatherV2", "tf.Unpack", "tf.Cast", "tf.Reshape", "tf.ExpandDims", "tf.Squeeze",
		"tf.ReverseV2", "tf.SplitV", "tfl.strided_slice", "tfl.slice", "tfl.gather", "tfl.unpack", "tfl.cast", "tfl.reshape":
		data = 1
	default:
		return nil
	}
	operands := slices.Clone(in)
	for i, f := range in {
		if i < data && f.indexLike() {
			operands[i] = fact{typ: f.typ, value: f.elements()}
		} else if i < data || !f.constant() {
			return nil
		}
	}
	facts := s.results(op, operands)
	for i, f := range facts {
		if !f.constant() || !f.indexLike() {
			return nil
		}
		facts[i] = marked(f.value)
	}
	return facts
}

// direct covers the ops that stand-ins cannot: those that tie an open extent to one size, and those that are never traced.
func (s *inference) direct(op *ir.Op, in []fact) fact {
	x, last := in[0].typ, in[len(in)-1]
	switch op.Name() {
	case "tf.Rank", "tfl.rank":
		if value := rankOf(x); value != nil && op.Result(0).DType().IsInteger() {
			return marked(value.Convert(op.Result(0).DType()))
		}
	case "tf.Reshape", "tfl.reshape":
		if !x.Static() || !last.constant() {
			return fact{typ: s.reshaped(op.Operand(0), x, last)}
		}
	case "tf.BroadcastTo", "tfl.broadcast_to":
		if !x.Static() || !last.constant() {
			return fact{typ: last.asShape()}
		}
	case "tf.RandomUniform", "tf.RandomUniformInt", "tf.RandomStandardNormal", "tf.TruncatedNormal",
		"tfl.random_uniform", "tfl.random_standard_normal":
		return fact{typ: in[0].asShape()}
	case "tf.LookupTableFindV2", "tfl.hashtable_find":
		if len(in) == 3 && last.typ.Rank() == 0 {
			return fact{typ: in[1].typ}
		}
	case "tf.ReadVariableOp":
		return fact{typ: heldType(x)}
	case "tf.ResourceGather":
		if held, batch := heldType(x), op.Int("batch_dims"); held.Rank() > batch && last.typ.Ranked() {
			return fact{typ: held.WithShape(slices.Concat(last.typ.Shape(), held.Shape()[batch+1:])...)}
		}
	case "tf.Where", "tfl.where":
		if !in[0].constant() {
			return fact{typ: ir.Tensor(nil, ir.Dynamic, x.Rank())}
		}
	}
	return fact{}
}

// reshaped works out a −1 in the target where every open extent of x is carried over into it.
func (s *inference) reshaped(x *ir.Value, from ir.TensorType, target fact) ir.TensorType {
	result := target.asShape()
	if !result.Ranked() || !from.Ranked() {
		return result
	}
	source, elements := slices.Clone(from.Shape()), target.elements().Ints()
	for i, element := range elements {
		if id := firstUnknown - element - 1; id >= 0 && id < len(s.extents) && s.extents[id].of == x && s.extents[id].axis < len(source) {
			source[s.extents[id].axis], elements[i] = 1, 1
		}
	}
	free := slices.Index(elements, -1)
	if free < 0 {
		return result
	}
	elements[free] = 1
	if slices.Min(slices.Concat(source, elements)) <= 0 {
		return result
	}
	shape := slices.Clone(result.Shape())
	shape[free] = source.Len() / tensor.Shape(elements).Len()
	return result.WithShape(shape...)
}

func listResults(op *ir.Op, in []fact) []fact {
	if len(in) == 0 {
		return nil
	}
	l, last := in[0].list, in[len(in)-1]
	stacked := func(length int, item ir.TensorType) []fact {
		if !item.Ranked() {
			return nil
		}
		return []fact{{typ: item.WithShape(slices.Concat([]int{length}, item.Shape())...)}}
	}
	switch op.Name() {
	case "tf.TensorListReserve":
		l = list{known: true, length: last.asExtent(), hint: in[0].asShape()}
	case "tf.EmptyTensorList":
		l = list{known: true, hint: in[0].asShape()}
	case "tf.TensorListFromTensor":
		if x := in[0].typ; x.Rank() > 0 {
			l = list{known: true, length: x.Shape()[0]}.with(x.WithShape(x.Shape()[1:]...))
		}
	case "tf.TensorListSetItem":
		if l = l.with(last.typ); op.Bool("resize_if_index_out_of_bounds") {
			l.length = ir.Dynamic
		}
	case "tf.TensorListPushBack":
		if l = l.with(last.typ); l.length != ir.Dynamic {
			l.length++
		}
	case "tf.TensorListResize":
		l.length = last.asExtent()
	case "tf.TensorListGetItem":
		return []fact{{typ: Refine(l.element(), last.asShape())}}
	case "tf.TensorListStack":
		return stacked(l.length, l.element())
	case "tf.TensorListGather":
		if len(in) > 1 && in[1].typ.Rank() == 1 {
			return stacked(in[1].typ.Shape()[0], l.element())
		}
		return nil
	case "tf.TensorListLength":
		if l.known && l.length != ir.Dynamic {
			return []fact{marked(tensor.Scalar(int32(l.length)))}
		}
		return []fact{{typ: ir.Tensor(nil)}}
	default:
		return nil
	}
	return []fact{{typ: ir.Tensor(nil), list: l}}
}
