package executor

import (
	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// arraysToLists puts each tensor array's contents in its flow: the number that already goes from each op on the array to the next.
func arraysToLists(module *ir.Op) error {
	arrays := module.Find("tf.TensorArrayV3")
	if len(arrays) == 0 {
		return nil
	}
	flow := newFlow(module)
	for _, array := range arrays {
		dtype, ok := array.Attr("dtype").(ir.TypeAttr)
		if !ok {
			return array.Errorf("has no element type")
		}
		a := tensorArray{array, ir.Tensor(tf.Variant(ir.Unranked(dtype.Type)))}
		b := ir.Before(array)
		lists := []*ir.Value{b.Value("tf.TensorListReserve", a.list, nil, a.itemShape(b), array.Operand(0))}
		for _, use := range flow.follow(array.Result(0), func(v *ir.Value) { v.Type = ir.Tensor(ir.I32) }) {
			results, ok := a.convert(ir.Before(use.Op), use.Op)
			if !ok {
				return use.Op.Errorf("is not supported on a tensor array")
			}
			if use.Op.Replace(results...); len(results) > 0 && tf.IsVariant(results[0].Type) {
				lists = append(lists, results[0])
			}
		}
		array.Replace(tf.Const(b, tensor.Scalar(int32(0))), lists[0])
		for _, list := range lists {
			flow.follow(list, func(v *ir.Value) { v.Type = a.list })
		}
	}
	for _, fn := range ir.Funcs(module) {
		fn.SyncSignature()
	}
	return nil
}

type tensorArray struct {
	op   *ir.Op
	list ir.Type
}

func (a tensorArray) itemShape(b *ir.Builder) *ir.Value {
	if item, _ := tf.ShapeOf(a.op.Attr("element_shape"), ir.F32); item.Ranked() {
		return tf.Const(b, tensor.FromInts(tensor.Int32, item.Shape()...))
	}
	return tf.Const(b, tensor.Scalar(int32(-1)))
}

func (a tensorArray) convert(b *ir.Builder, op *ir.Op) (results []*ir.Value, ok bool) {
	in, types := op.Operands(), ir.TypesOf(op.Results())
	list := in[len(in)-1]
	switch op.Name() {
	case "tf.TensorArrayCloseV3":
		return nil, true
	case "tf.TensorArraySizeV3":
		op = b.Op("tf.TensorListLength", types, nil, list)
	case "tf.TensorArrayReadV3":
		op = b.Op("tf.TensorListGetItem", types, nil, list, in[1], a.itemShape(b))
	case "tf.TensorArrayWriteV3":
		grows := ir.Attrs{"resize_if_index_out_of_bounds": a.op.Attr("dynamic_size")}
		op = b.Op("tf.TensorListSetItem", []ir.Type{a.list}, grows, list, in[1], in[2])
	case "tf.TensorArrayGatherV3":
		if end := countsTo(in[1]); end.Is("tf.TensorArraySizeV3", "tf.TensorListLength") && end.Operand(len(end.Operands())-1) == list {
			op = b.Op("tf.TensorListStack", types, nil, list, a.itemShape(b))
		} else {
			op = b.Op("tf.TensorListGather", types, nil, list, in[1], a.itemShape(b))
		}
	case "tf.TensorArrayScatterV3":
		if list == a.op.Result(1) && countsTo(in[1]) != nil {
			op = b.Op("tf.TensorListFromTensor", []ir.Type{a.list}, nil, in[2], a.itemShape(b))
		} else {
			op = b.Op("tf.TensorListScatterIntoExistingList", []ir.Type{a.list}, nil, list, in[2], in[1])
		}
	case "tf.TensorArrayConcatV3":
		op = b.Op("tf.TensorListConcat", types, nil, list)
	default:
		return nil, false
	}
	return op.Results(), true
}

// countsTo returns the op that gives n if v is 0, 1, …, n−1, and otherwise nil.
func countsTo(v *ir.Value) *ir.Op {
	is := func(v *ir.Value, n int32) bool { return v.Const() != nil && v.Const().Equal(tensor.Scalar(n)) }
	if r := v.From("tf.Range"); r != nil && is(r.Operand(0), 0) && is(r.Operand(2), 1) {
		return r.Operand(1).Op()
	}
	return nil
}
