package tfquant

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/ir"
	passquant "github.com/quern-ml/quern/internal/pass/quant"
	"github.com/quern-ml/quern/internal/rewrite"
)

// The marks of a call that can be quantized, and of the function that it calls.
const (
	traitAttr     = "_tfl_quant_trait"
	quantizable   = "fully_quantizable"
	compositeAttr = "tf_quant.composite_function"
)

// product is an op with which a layer starts. attrs lists the attributes that its quantized form will need.
type product struct{ name, attrs string }

var products = map[string]product{
	"tf.Conv2D":                {"conv2d", "strides use_cudnn_on_gpu padding explicit_paddings dilations"},
	"tf.DepthwiseConv2dNative": {"depthwise_conv2d", "strides padding explicit_paddings dilations"},
	"tf.Conv3D":                {"conv3d", "strides padding dilations"},
	"tf.MatMul":                {"matmul", "transpose_a transpose_b"},
	"tf.BatchMatMulV2":         {"batch_matmul", "adj_x adj_y"},
}

var followers = map[string]string{"tf.Reshape": "reshape", "tf.BiasAdd": "bias", "tf.Relu": "relu", "tf.Relu6": "relu6"}

// lift outlines each layer as a function. They are numbered in an order that does not depend on that of the functions.
func lift(module *ir.Op) error {
	funcs, counts, symbols := ir.Funcs(module), map[string]int{}, ir.Symbols(module)
	slices.SortFunc(funcs, func(a, b *ir.Op) int { return strings.Compare(a.Symbol(), b.Symbol()) })
	for _, fn := range funcs {
		if fn.Attr(compositeAttr) != nil {
			continue
		}
		rewrite.GatherConstants(fn)
		for _, op := range slices.Backward(fn.Inside()) {
			layer := layerFrom(op)
			if layer == nil {
				continue
			}
			stem, name := layerStem(layer), ""
			for name == "" || symbols[name] != nil {
				counts[stem]++
				name = fmt.Sprintf("%s_%d", stem, counts[stem])
			}
			outline(module, layer, name).MoveAfter(fn)
		}
	}
	return nil
}

// layerFrom returns the ops of the layer that starts at op, or nil.
func layerFrom(op *ir.Op) []*ir.Op {
	format := op.Str("data_format")
	if products[op.Name()].name == "" || op.Block() == nil || !passquant.IsReal(op.Result(0)) || format != "" && !strings.HasSuffix(format, "C") {
		return nil
	}
	layer := []*ir.Op{op}
	next := func(from *ir.Op, names ...string) *ir.Op {
		if user := from.Result(0).OnlyUser(); user.Is(names...) && user.Operand(0) == from.Result(0) && user.Block() == op.Block() {
			return user
		}
		return nil
	}
	if reshape := next(op, "tf.Reshape"); reshape != nil && op.Is("tf.MatMul") && next(reshape, "tf.BiasAdd") != nil {
		layer = append(layer, reshape)
	}
	for _, names := range [][]string{{"tf.BiasAdd"}, {"tf.Relu", "tf.Relu6"}} {
		if follower := next(layer[len(layer)-1], names...); follower != nil {
			layer = append(layer, follower)
		}
	}
	return layer
}

func layerStem(layer []*ir.Op) string {
	stem, joint := "composite_"+products[layer[0].Name()].name, "_with_"
	for _, op := range layer[1:] {
		stem, joint = stem+joint+followers[op.Name()], "_and_"
	}
	return stem + "_fn"
}

// outline moves a layer into a new function, which takes the input, the weights, the bias and then any shape.
func outline(module *ir.Op, layer []*ir.Op, name string) *ir.Op {
	uses := []ir.Use{{Op: layer[0], Index: 0}, {Op: layer[0], Index: 1}}
	for _, op := range slices.Backward(layer[1:]) {
		if len(op.Operands()) > 1 {
			uses = append(uses, ir.Use{Op: op, Index: 1})
		}
	}
	var operands []*ir.Value
	for _, use := range uses {
		operands = append(operands, use.Op.Operand(use.Index))
	}
	result := layer[len(layer)-1].Result(0)
	call := ir.Before(result.Op()).Value("tf.PartitionedCall", result.Type, ir.Attrs{
		"f": ir.SymbolAttr(name), traitAttr: ir.StringAttr(quantizable),
		"config": ir.StringAttr(""), "config_proto": ir.StringAttr(""), "executor_type": ir.StringAttr(""),
	}, operands...)
	result.ReplaceUses(call)

	fn := ir.NewFunc(module, name, ir.TypesOf(operands), []ir.Type{result.Type})
	fn.MakePrivate()
	fn.SetAttr(compositeAttr, ir.UnitAttr{})
	for i, use := range uses {
		use.Op.SetOperand(use.Index, fn.Body().Arg(i))
	}
	for _, op := range layer {
		fn.Body().Append(op)
	}
	ir.AtEnd(fn.Body()).Op(ir.ReturnOp, nil, nil, result)

	attrs := strings.Fields(products[layer[0].Name()].attrs)
	for i, attr := range attrs {
		layer[0].SetAttr(attr, layer[0].Attr(attr)) // a default is written out, so that the map can name it
		attrs[i] = fmt.Sprint(i, ":", attr)
	}
	layer[0].SetAttr("attr_map", ir.StringAttr(strings.Join(attrs, ",")))
	return fn
}
