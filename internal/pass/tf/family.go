package tf

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/pass/fold"
)

// family is the versions of one list, which flow into each other and so must be held alike.
type family struct {
	parent *family
	elem   ir.Type
	// written covers every item put in; declared is what the types and the ops that make the list say of them.
	written  *ir.TensorType
	declared ir.TensorType
}

// item returns the type that every item has.
func (f *family) item() ir.TensorType {
	if f.written == nil {
		return f.declared.WithElem(f.elem)
	}
	return fold.Refine(*f.written, f.declared)
}

func (f *family) write(item ir.TensorType) {
	if f.written != nil {
		item = fold.Join(*f.written, item)
	}
	f.written, f.elem = &item, item.Elem()
}

func (f *family) declare(item ir.TensorType) {
	if f.declared = fold.Refine(f.declared, item); f.elem == nil {
		f.elem = item.Elem()
	}
}

// families is a union-find over the values that are lists.
type families map[*ir.Value]*family

func (fs families) of(v *ir.Value) *family {
	if fs[v] == nil {
		fs[v] = &family{}
	}
	for fs[v].parent != nil {
		fs[v] = fs[v].parent
	}
	return fs[v]
}

// link joins the lists that have the same place in each row.
func (fs families) link(rows ...[]*ir.Value) {
	for _, row := range rows[1:] {
		for i, v := range row[:min(len(row), len(rows[0]))] {
			if tf.IsVariant(v.Type) && fs.of(v) != fs.of(rows[0][i]) {
				fs.of(v).parent = fs.of(rows[0][i])
			}
		}
	}
}

// linkAcross joins the lists that op passes on.
func (fs families) linkAcross(op *ir.Op, symbols map[string]*ir.Op) {
	bodies, in, out := bodiesOf(op, symbols), op.Operands(), op.Results()
	switch {
	case op.Is("tf.While", "tf.WhileRegion") && len(bodies) == 2:
		fs.link(in, out, bodies[0].Args(), bodies[1].Args(), bodies[1].Last().Operands())
	case len(bodies) > 0:
		for _, body := range bodies {
			fs.link(in[max(len(in)-len(body.Args()), 0):], body.Args())
			fs.link(out, body.Last().Operands())
		}
	case len(in) > 0 && tf.IsVariant(in[0].Type) || op.Is("tf.IdentityN"):
		fs.link(in, out)
	}
}

// bodiesOf returns the blocks that a call or a control-flow op runs, a loop's condition first.
func bodiesOf(op *ir.Op, symbols map[string]*ir.Op) []*ir.Block {
	var bodies []*ir.Block
	names, _ := op.Attr("branches").(ir.ArrayAttr)
	for _, key := range []string{"cond", "body", "then_branch", "else_branch", "f", "callee"} {
		names = append(slices.Clip(names), op.Attr(key))
	}
	for _, attr := range names {
		if name, ok := attr.(ir.SymbolAttr); ok && symbols[string(name)] != nil {
			bodies = append(bodies, symbols[string(name)].Body())
		}
	}
	if op.Def.Dialect() == "tf" {
		for _, region := range op.Regions() {
			bodies = append(bodies, region.Entry())
		}
	}
	return slices.DeleteFunc(bodies, func(b *ir.Block) bool { return b == nil || b.Last() == nil })
}

// observe notes what op says of a list's items.
func (fs families) observe(op *ir.Op) {
	in := op.Operands()
	switch op.Name() {
	case "tf.TensorListReserve", "tf.EmptyTensorList":
		if shape := in[0].Const(); shape != nil && shape.Rank() == 1 {
			fs.of(op.Result(0)).declare(ir.Tensor(nil, shape.Ints()...))
		}
	case "tf.TensorListSetItem", "tf.TensorListPushBack":
		fs.of(in[0]).write(in[len(in)-1].Tensor())
	case "tf.TensorListFromTensor", "tf.TensorListScatter", "tf.TensorListScatterV2":
		fs.of(op.Result(0)).write(row(in[0]))
	case "tf.TensorListScatterIntoExistingList":
		fs.of(in[0]).write(row(in[1]))
	case "tf.TensorListGetItem":
		fs.of(in[0]).declare(op.Result(0).Tensor())
	case "tf.TensorListStack", "tf.TensorListGather":
		fs.of(in[0]).declare(row(op.Result(0)))
	}
}

// row returns the type of x's entries along its first axis.
func row(x *ir.Value) ir.TensorType {
	if x.Rank() < 1 {
		return ir.Unranked(x.Elem())
	}
	return x.Tensor().WithShape(x.Shape()[1:]...)
}
