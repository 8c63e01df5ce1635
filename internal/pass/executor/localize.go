package executor

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

func isNamedHandle(op *ir.Op) bool {
	return op.Is("tf.VarHandleOp", "tf.HashTableV2") && op.Str("shared_name") != ""
}

// localizer replaces the handles that are passed around by copies of the ops that made them.
type localizer struct {
	symbols map[string]*ir.Op
	chosen  func(*ir.Op) bool
	err     error
}

func localize(module *ir.Op, chosen func(*ir.Op) bool) error {
	var holders []*ir.Op
	for _, fn := range ir.Funcs(module) {
		holds := false
		if fn.Walk(func(op *ir.Op) { holds = holds || chosen(op) }); holds {
			holders = append(holders, fn)
		}
	}
	if len(holders) == 0 {
		return nil
	}
	if err := useOnce(module); err != nil {
		return err
	}
	l := localizer{symbols: ir.Symbols(module), chosen: chosen}
	for _, fn := range ir.Funcs(module) {
		l.block(fn.Body())
	}
	module.Walk(func(op *ir.Op) {
		if chosen(op) && !op.Used() {
			op.Erase()
		}
	})
	return l.err
}

func (l *localizer) isHandle(v *ir.Value) bool { return l.chosen(v.Op()) }

func (l *localizer) block(block *ir.Block) {
	for op := range block.Ops() {
		switch {
		case !slices.ContainsFunc(op.Operands(), l.isHandle):
			for _, region := range op.Regions() {
				for _, inner := range region.Blocks() {
					l.block(inner)
				}
			}
		case op.Is("tf.Identity", "tf.IdentityN", "tf.Cast"):
			op.Replace(op.Operands()...)
		case op.Is("tf.WhileRegion"):
			l.enter(op, []*ir.Block{op.Region(0).Entry(), op.Region(1).Entry()}, 0)
		default:
			names, first := tf.Callees(op)
			var bodies []*ir.Block
			for _, name := range names {
				if fn := l.symbols[name]; fn.Is(ir.FuncOp) && fn.Body() != nil {
					bodies = append(bodies, fn.Body())
				}
			}
			if len(names) > 0 && len(bodies) == len(names) {
				l.enter(op, bodies, first)
			}
		}
	}
}

// enter stops passing handles from op to the bodies that it runs.
func (l *localizer) enter(op *ir.Op, bodies []*ir.Block, first int) {
	args := op.Operands()[first:]
	dropped := make([]bool, len(args))
	for _, body := range bodies {
		if len(body.Args()) != len(args) {
			l.err = op.Errorf("passes %d arguments to a body that takes %d", len(args), len(body.Args()))
			return
		}
		b := ir.AtStart(body)
		for i, v := range args {
			if dropped[i] = l.isHandle(v); dropped[i] {
				body.Arg(i).ReplaceUses(copyHandle(b, v))
			}
		}
		l.block(body)
	}
	l.leave(op, bodies, dropped)
	for _, body := range bodies {
		if fn := body.Parent(); fn.Is(ir.FuncOp) {
			tf.RemoveArgs(fn, func(i int) bool { return dropped[i] })
			fn.SyncSignature()
			continue
		}
		for i, drop := range slices.Backward(dropped) {
			if drop {
				body.RemoveArg(i)
			}
		}
	}
	kept := tf.Without(args, dropped)
	op.SetOperands(slices.Concat(op.Operands()[:first], kept)...)
	if sizes := op.Ints("operandSegmentSizes"); len(sizes) == 2 {
		op.SetAttr("operandSegmentSizes", ir.DenseArrayAttr{Values: tensor.FromInts(tensor.Int32, sizes[0], len(kept)-sizes[0])})
	}
}

func copyHandle(b *ir.Builder, handle *ir.Value) *ir.Value {
	op := handle.Op()
	return b.Insert(ir.NewOp(op.Name(), op.Loc, nil, []ir.Type{handle.Type}, op.Attrs)).Result(0)
}

// leave stops returning handles from the bodies to op. A loop must return those that it was passed, in their places.
func (l *localizer) leave(op *ir.Op, bodies []*ir.Block, passed []bool) {
	loop := op.Is("tf.While", "tf.WhileRegion")
	if loop {
		bodies = bodies[1:]
	}
	for i, result := range slices.Backward(op.Results()) {
		var handle *ir.Value
		if loop && i < len(passed) && passed[i] {
			handle = op.Operand(i)
		} else if returned := bodies[0].Last().Operands(); !loop && i < len(returned) && l.isHandle(returned[i]) {
			handle = returned[i]
		} else {
			continue
		}
		for _, body := range bodies {
			returned := body.Last().Operands()
			if i >= len(returned) || !l.isHandle(returned[i]) || !ir.EqualAttr(returned[i].Op().Attrs, handle.Op().Attrs) {
				l.err = op.Errorf("chooses between variables at run time, which is not supported")
				return
			}
			body.Last().SetOperands(slices.Concat(returned[:i], returned[i+1:])...)
		}
		result.ReplaceUses(copyHandle(ir.After(op), handle))
		op.RemoveResult(i)
	}
}
