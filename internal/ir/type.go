// Package ir is MLIR's data model: ops, values, regions, types and attributes. It knows no dialect.
package ir

import (
	"slices"
	"unsafe"

	"github.com/quern-ml/quern/tensor"
)

// Type is the type of a value. Types are immutable, and == compares them.
type Type interface {
	isType()
	// String returns the type as MLIR spells it.
	String() string
}

// Dynamic marks an extent that is not known.
const Dynamic = -1

// ScalarType is a builtin number type, or the string type.
type ScalarType struct {
	name  string
	dtype tensor.DType
}

var scalarNames = [...]string{
	tensor.Bool: "i1", tensor.Int2: "i2", tensor.Int4: "i4", tensor.Int8: "i8", tensor.Int16: "i16",
	tensor.Int32: "i32", tensor.Int64: "i64", tensor.Uint2: "ui2", tensor.Uint4: "ui4", tensor.Uint8: "ui8",
	tensor.Uint16: "ui16", tensor.Uint32: "ui32", tensor.Uint64: "ui64",
	tensor.Float4E2M1FN: "f4E2M1FN", tensor.Float6E2M3FN: "f6E2M3FN", tensor.Float6E3M2FN: "f6E3M2FN",
	tensor.Float8E3M4: "f8E3M4", tensor.Float8E4M3: "f8E4M3", tensor.Float8E4M3FN: "f8E4M3FN",
	tensor.Float8E4M3FNUZ: "f8E4M3FNUZ", tensor.Float8E4M3B11FNUZ: "f8E4M3B11FNUZ", tensor.Float8E5M2: "f8E5M2",
	tensor.Float8E5M2FNUZ: "f8E5M2FNUZ", tensor.Float8E8M0FNU: "f8E8M0FNU",
	tensor.Float16: "f16", tensor.BFloat16: "bf16", tensor.Float32: "f32", tensor.Float64: "f64",
	tensor.Complex64: "complex<f32>", tensor.Complex128: "complex<f64>", tensor.String: "!tf_type.string",
}

// The common scalar types.
var (
	I1    = Scalar(tensor.Bool)
	I8    = Scalar(tensor.Int8)
	I16   = Scalar(tensor.Int16)
	I32   = Scalar(tensor.Int32)
	I64   = Scalar(tensor.Int64)
	F16   = Scalar(tensor.Float16)
	F32   = Scalar(tensor.Float32)
	F64   = Scalar(tensor.Float64)
	Index = ScalarType{"index", tensor.Int64}
)

// Scalar returns the type of an element of the given dtype.
func Scalar(dtype tensor.DType) ScalarType { return ScalarType{scalarNames[dtype], dtype} }

// NamedScalar returns a type with a spelling of its own, such as si32 or i48, whose values are held as dtype.
func NamedScalar(name string, dtype tensor.DType) ScalarType { return ScalarType{name, dtype} }

// Name returns the type as MLIR spells it.
func (t ScalarType) Name() string { return t.name }

// TensorType is a ranked or unranked tensor type.
type TensorType struct {
	elem     Type
	shape    frozen[int]
	ranked   bool
	encoding string // the text of the attribute after the comma, if any
}

// Tensor returns a ranked tensor type.
func Tensor(elem Type, shape ...int) TensorType {
	return TensorType{elem: elem, shape: freeze(shape), ranked: true}
}

// Unranked returns a tensor type of unknown rank.
func Unranked(elem Type) TensorType { return TensorType{elem: elem} }

// TypeOf returns the type of an array.
func TypeOf(t *tensor.Tensor) TensorType { return Tensor(Scalar(t.DType()), t.Shape()...) }

// Elem returns the element type.
func (t TensorType) Elem() Type { return t.elem }

// Ranked reports whether the rank is known.
func (t TensorType) Ranked() bool { return t.ranked }

// Rank returns the number of axes, or -1 if that is unknown.
func (t TensorType) Rank() int {
	if !t.ranked {
		return -1
	}
	return len(t.Shape())
}

// Shape returns the extents. The caller must not change them.
func (t TensorType) Shape() tensor.Shape { return t.shape.items() }

// Static reports whether every extent is known.
func (t TensorType) Static() bool { return t.ranked && !slices.Contains(t.Shape(), Dynamic) }

// WithElem returns the type with another element type.
func (t TensorType) WithElem(elem Type) TensorType {
	return TensorType{elem, t.shape, t.ranked, t.encoding}
}

// WithShape returns the type with another shape.
func (t TensorType) WithShape(shape ...int) TensorType { return Tensor(t.elem, shape...) }

// QuantType is !quant.uniform: integers that stand for scale × (value − zero point).
type QuantType struct {
	Storage   tensor.DType
	Expressed tensor.DType
	Min, Max  int64 // the stored values in use
	Axis      int   // the axis with a scale for each entry, or PerTensor
	scales    frozen[float64]
	zeros     frozen[int64]
}

// PerTensor is the Axis of a QuantType with one scale.
const PerTensor = -1

// Quant returns a per-tensor type that expresses float32 over the whole range of storage.
func Quant(storage tensor.DType, scale float64, zero int64) QuantType {
	return QuantPerAxis(storage, PerTensor, []float64{scale}, []int64{zero})
}

// QuantPerAxis is like Quant, with a scale and zero point for each entry along an axis.
func QuantPerAxis(storage tensor.DType, axis int, scales []float64, zeros []int64) QuantType {
	least, greatest := storage.Range()
	return QuantType{storage, tensor.Float32, least, greatest, axis, freeze(scales), freeze(zeros)}
}

// Scales returns the scales. The caller must not change them.
func (t QuantType) Scales() []float64 { return t.scales.items() }

// Zeros returns the zero points. The caller must not change them.
func (t QuantType) Zeros() []int64 { return t.zeros.items() }

// Scale returns the first scale: the only one of a per-tensor type.
func (t QuantType) Scale() float64 { return t.Scales()[0] }

// Zero returns the first zero point.
func (t QuantType) Zero() int64 { return t.Zeros()[0] }

// FuncType is a function's signature.
type FuncType struct{ inputs, results typeList }

// Func returns a function type.
func Func(inputs, results []Type) FuncType { return FuncType{listOf(inputs), listOf(results)} }

// Inputs returns the argument types.
func (t FuncType) Inputs() []Type { return t.inputs.items() }

// Results returns the result types.
func (t FuncType) Results() []Type { return t.results.items() }

// NamedType is every other type: none, tuple<…>, !tf_type.resource<…>, !tf_executor.control.
// Its parameters are types, or else the text between its angle brackets.
type NamedType struct {
	Name   string // with the "!" of a dialect type
	Body   string
	params typeList
}

// None is the type of an optional operand that is left out.
var None = Named("none")

// Named returns the type name<params…>.
func Named(name string, params ...Type) NamedType {
	return NamedType{Name: name, params: listOf(params)}
}

// Params returns the types between the angle brackets.
func (t NamedType) Params() []Type { return t.params.items() }

func (ScalarType) isType() {}
func (TensorType) isType() {}
func (QuantType) isType()  {}
func (FuncType) isType()   {}
func (NamedType) isType()  {}
func (typeList) isType()   {}

// ElemOf returns a tensor type's element type, and any other type unchanged.
func ElemOf(t Type) Type {
	if shaped, ok := t.(TensorType); ok {
		return shaped.elem
	}
	return t
}

// DTypeOf returns how the elements of a type are stored, or tensor.Invalid if they are not data.
func DTypeOf(t Type) tensor.DType {
	switch elem := ElemOf(t).(type) {
	case ScalarType:
		return elem.dtype
	case QuantType:
		return elem.Storage
	}
	return tensor.Invalid
}

// TypesOf returns the types of the values.
func TypesOf(values []*Value) []Type {
	types := make([]Type, len(values))
	for i, v := range values {
		types[i] = v.Type
	}
	return types
}

// frozen is an immutable slice that == can compare.
type frozen[T int | int64 | float64] string

func freeze[T int | int64 | float64](items []T) frozen[T] {
	if len(items) == 0 {
		return ""
	}
	own := slices.Clone(items)
	return frozen[T](unsafe.String((*byte)(unsafe.Pointer(&own[0])), len(own)*int(unsafe.Sizeof(own[0]))))
}

func (f frozen[T]) items() []T {
	if f == "" {
		return nil
	}
	var item T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.StringData(string(f)))), len(f)/int(unsafe.Sizeof(item)))
}

// typeList is a linked list, so that == can compare it.
type typeList struct{ head, tail Type }

func listOf(types []Type) typeList {
	var list typeList
	for _, t := range slices.Backward(types) {
		list = typeList{t, list}
	}
	return list
}

func (l typeList) items() []Type {
	var types []Type
	for ; l.head != nil; l, _ = l.tail.(typeList) {
		types = append(types, l.head)
	}
	return types
}
