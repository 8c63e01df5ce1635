package tf

import (
	"strconv"
	"strings"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

const (
	resourceName = "!tf_type.resource"
	variantName  = "!tf_type.variant"
	shapeName    = "tf_type.shape"
)

// Resource returns the element type of a handle to state, with the types of what it holds if they are known.
func Resource(held ...ir.Type) ir.Type { return ir.Named(resourceName, held...) }

// Variant returns the element type of a tensor list, with the type of its items if that is known.
func Variant(held ...ir.Type) ir.Type { return ir.Named(variantName, held...) }

// IsResource reports whether t is a resource or a tensor of them.
func IsResource(t ir.Type) bool { return named(t).Name == resourceName }

// IsVariant reports whether t is a variant or a tensor of them.
func IsVariant(t ir.Type) bool { return named(t).Name == variantName }

// Held returns the type that a resource or variant is known to hold.
func Held(t ir.Type) (ir.TensorType, bool) {
	if params := named(t).Params(); len(params) == 1 {
		held, ok := params[0].(ir.TensorType)
		return held, ok
	}
	return ir.TensorType{}, false
}

func named(t ir.Type) ir.NamedType {
	elem, _ := ir.ElemOf(t).(ir.NamedType)
	return elem
}

// ShapeAttr returns #tf_type.shape<…> for the shape of t.
func ShapeAttr(t ir.TensorType) ir.Attr {
	if !t.Ranked() {
		return ir.DialectAttr{Name: shapeName, Body: "*"}
	}
	return ir.DialectAttr{Name: shapeName, Body: strings.ReplaceAll(strings.Trim(t.Shape().String(), "[]"), " ", "x")}
}

// ShapeOf returns the tensor type with the shape in a #tf_type.shape attribute. It is unranked, and ok is false, for any other.
func ShapeOf(attr ir.Attr, elem ir.Type) (t ir.TensorType, ok bool) {
	a, _ := attr.(ir.DialectAttr)
	if a.Name != shapeName || strings.TrimSpace(a.Body) == "*" {
		return ir.Unranked(elem), a.Name == shapeName
	}
	var shape []int
	for text := range strings.FieldsFuncSeq(a.Body, func(r rune) bool { return r == 'x' || r == ' ' }) {
		extent, err := strconv.Atoi(text)
		if err != nil || extent < 0 {
			extent = ir.Dynamic
		}
		shape = append(shape, extent)
	}
	return ir.Tensor(elem, shape...), true
}

// Const creates a tf.Const.
func Const(b *ir.Builder, values *tensor.Tensor) *ir.Value { return DenseConst(b, ir.Dense(values)) }

// DenseConst creates a tf.Const from an attribute.
func DenseConst(b *ir.Builder, value ir.DenseAttr) *ir.Value {
	return b.Constant("tf.Const", value)
}

// MustExecute reports whether op has to run even if nothing waits for it.
func MustExecute(op *ir.Op) bool {
	return op.Is("tf.TPUCompileSucceededAssert", "tf._TPUCompileMlir", "tf.TPUCompilationResult", "tf._InternalTestMustExecuteTrait_")
}
