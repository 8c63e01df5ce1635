package hloquant

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/format/graphdef"
	"github.com/quern-ml/quern/internal/ir"
)

const castOp = "tf.Cast"

func isQint(v *ir.Value) bool { return plainType(v.Type) != v.Type }

// plainType replaces an element type such as !tf_type.qint8 by the integer type that stores it.
func plainType(t ir.Type) ir.Type {
	typ, _ := t.(ir.TensorType)
	if elem, ok := typ.Elem().(ir.ScalarType); ok && strings.HasPrefix(elem.Name(), "!tf_type.q") {
		return typ.WithElem(ir.Scalar(ir.DTypeOf(elem)))
	}
	return t
}

// needsQint reports whether op is one of those whose kernels take only the qint types.
func needsQint(op *ir.Op) bool {
	return op != nil && strings.HasPrefix(op.Name(), "tf.Uniform") && strings.Contains(strings.ToLower(op.Name()), "quantize")
}

// bridges reports whether op is a cast that only leads from integers into ops that need qint, or from such an op to integers.
func bridges(op *ir.Op) bool {
	if !op.Is(castOp) {
		return false
	}
	from, to := op.Operand(0), op.Result(0)
	if isQint(from) {
		return !isQint(to) && needsQint(from.Op())
	}
	return isQint(to) && to.Used() && !slices.ContainsFunc(to.Uses(), func(use ir.Use) bool { return !needsQint(use.Op) })
}

func convertQuantTypes(module *ir.Op) error {
	ops, keeps := module.Inside(), map[*ir.Op]bool{}
	for _, op := range ops {
		keeps[op] = needsQint(op) || bridges(op)
	}
	cast := func(b *ir.Builder, x *ir.Value, t ir.Type) *ir.Value {
		return b.Value(castOp, t, ir.Attrs{"Truncate": ir.BoolAttr(false)}, x)
	}
	for _, op := range slices.DeleteFunc(slices.Clone(ops), func(op *ir.Op) bool { return !needsQint(op) }) {
		for i, v := range op.Operands() {
			if bridged := v.From(castOp) != nil && keeps[v.Op()]; isQint(v) && !bridged {
				op.SetOperand(i, cast(ir.Before(op), v, v.Type))
			}
		}
	}
	for _, op := range ops {
		for _, v := range op.Results() {
			unbridged := func(use ir.Use) bool { return !keeps[use.Op] }
			if needsQint(op) && isQint(v) && (!v.Used() || slices.ContainsFunc(v.Uses(), unbridged)) {
				plain := cast(ir.After(op), v, plainType(v.Type))
				keeps[plain.Op()] = true
				v.ReplaceUsesIf(plain, unbridged)
			}
		}
		if !keeps[op] {
			if err := makePlain(op); err != nil {
				return errors.Join(err, &ir.Error{Loc: op.Loc, Err: fmt.Errorf("failed to legalize operation '%s'", op.Name())})
			}
		}
	}
	return nil
}

// makePlain changes the types of all that op defines.
func makePlain(op *ir.Op) error {
	if op.Is("tf.Const") && isQint(op.Result(0)) {
		value, err := storedIntegers(op)
		if err != nil {
			return op.Errorf("failed to get DenseElementAttr: %w", err)
		}
		op.SetAttr("value", value)
	}
	values := op.Results()
	for _, region := range op.Regions() {
		for _, block := range region.Blocks() {
			values = append(values, block.Args()...)
		}
	}
	for _, v := range values {
		v.Type = plainType(v.Type)
	}
	if op.Is(ir.FuncOp) {
		inputs, results := op.Signature().Inputs(), op.Signature().Results()
		for _, types := range [][]ir.Type{inputs, results} {
			for i, t := range types {
				types[i] = plainType(t)
			}
		}
		op.SetAttr("function_type", ir.TypeAttr{Type: ir.Func(inputs, results)})
	}
	return nil
}

func storedIntegers(op *ir.Op) (value ir.DenseAttr, err error) {
	value, ok := op.Attr("value").(ir.DenseAttr)
	if !ok {
		mangled, _ := op.Attr("value").(ir.DialectAttr)
		if value, err = graphdef.MangledTensor(mangled); err != nil {
			return value, err
		}
	}
	typ, _ := plainType(op.Result(0).Type).(ir.TensorType)
	if stored := value.Stored(); !typ.Static() || stored.DType() != ir.DTypeOf(typ) || stored.Len() != 1 && stored.Len() != typ.Shape().Len() {
		return value, fmt.Errorf("a value of type %v does not fill %v", value.Type(), typ)
	}
	return ir.DenseOf(typ, value.Stored()), nil
}
