package graphdef

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

type dataType struct {
	enum string // without "DT_"
	elem ir.Type
}

// refOffset is added to a type's number for a reference to a TF1 variable of that type.
const refOffset = 100

// dataTypes is indexed by TensorFlow's DataType.
var dataTypes = []dataType{
	{"INVALID", nil},
	{"FLOAT", ir.F32},
	{"DOUBLE", ir.F64},
	{"INT32", ir.I32},
	{"UINT8", ir.Scalar(tensor.Uint8)},
	{"INT16", ir.I16},
	{"INT8", ir.I8},
	{"STRING", ir.Scalar(tensor.String)},
	{"COMPLEX64", ir.Scalar(tensor.Complex64)},
	{"INT64", ir.I64},
	{"BOOL", ir.I1},
	{"QINT8", ir.NamedScalar("!tf_type.qint8", tensor.Int8)},
	{"QUINT8", ir.NamedScalar("!tf_type.quint8", tensor.Uint8)},
	{"QINT32", ir.NamedScalar("!tf_type.qint32", tensor.Int32)},
	{"BFLOAT16", ir.Scalar(tensor.BFloat16)},
	{"QINT16", ir.NamedScalar("!tf_type.qint16", tensor.Int16)},
	{"QUINT16", ir.NamedScalar("!tf_type.quint16", tensor.Uint16)},
	{"UINT16", ir.Scalar(tensor.Uint16)},
	{"COMPLEX128", ir.Scalar(tensor.Complex128)},
	{"HALF", ir.F16},
	{"RESOURCE", tf.Resource()},
	{"VARIANT", tf.Variant()},
	{"UINT32", ir.Scalar(tensor.Uint32)},
	{"UINT64", ir.Scalar(tensor.Uint64)},
	{"FLOAT8_E5M2", ir.Scalar(tensor.Float8E5M2)},
	{"FLOAT8_E4M3FN", ir.Scalar(tensor.Float8E4M3FN)},
	{"FLOAT8_E4M3FNUZ", ir.Scalar(tensor.Float8E4M3FNUZ)},
	{"FLOAT8_E4M3B11FNUZ", ir.Scalar(tensor.Float8E4M3B11FNUZ)},
	{"FLOAT8_E5M2FNUZ", ir.Scalar(tensor.Float8E5M2FNUZ)},
	{"INT4", ir.Scalar(tensor.Int4)},
	{"UINT4", ir.Scalar(tensor.Uint4)},
}

// Elem returns the element type for a DataType number. A reference gives the type that it refers to.
func Elem(number int) ir.Type {
	if number > refOffset {
		number -= refOffset
	}
	if number <= 0 || number >= len(dataTypes) {
		fail.With("the element type %d is not known", number)
	}
	return dataTypes[number].elem
}

// ElemNamed returns the element type with a name such as "DT_FLOAT", "float32" or "resource"; nil if there is none.
func ElemNamed(name string) ir.Type {
	for _, d := range dataTypes[1:] {
		if strings.EqualFold(strings.TrimPrefix(name, "DT_"), d.enum) || name == ir.DTypeOf(d.elem).String() {
			return d.elem
		}
	}
	return nil
}

// typeNumber is the inverse of Elem.
func typeNumber(t ir.Type) int {
	elem := ir.ElemOf(t)
	if name, ok := strings.CutPrefix(fmt.Sprint(elem), "!tf_type."); ok {
		name, _, _ = strings.Cut(name, "<")
		if name, ok := strings.CutSuffix(name, "ref"); ok {
			return refOffset + typeNumber(ElemNamed(strings.NewReplacer("f32", "float", "f64", "double").Replace(name)))
		}
		elem = ElemNamed(name)
	}
	number := slices.IndexFunc(dataTypes, func(d dataType) bool { return d.elem == elem })
	if number <= 0 {
		fail.With("TensorFlow has no element type like %v", t)
	}
	return number
}
