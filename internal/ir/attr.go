package ir

import (
	"bytes"
	"math"
	"slices"
	"strings"

	"github.com/quern-ml/quern/tensor"
)

// Attr is an immutable attribute value. Compare attributes with EqualAttr.
type Attr interface{ isAttr() }

type (
	// UnitAttr has meaning by being present.
	UnitAttr struct{}
	// BoolAttr is true or false.
	BoolAttr bool
	// StringAttr holds any bytes.
	StringAttr string
	// SymbolAttr refers to a symbol: @name.
	SymbolAttr string
	// ArrayAttr is a list: [a, b].
	ArrayAttr []Attr
	// TypeAttr holds a type.
	TypeAttr struct{ Type Type }
	// DenseArrayAttr is a vector of numbers: array<i64: 1, 2>.
	DenseArrayAttr struct{ Values *tensor.Tensor }
)

// IntAttr is a typed integer.
type IntAttr struct {
	Value int64
	Type  Type
}

// FloatAttr is a typed floating-point number.
type FloatAttr struct {
	Value float64
	Type  Type
}

// DialectAttr is #Name<Body>, kept as text; its dialect gives the text a meaning.
type DialectAttr struct {
	Name, Body string
	Type       Type // nil unless ": type" follows
}

// OpaqueAttr is a builtin attribute that nothing here looks into, such as affine_map<…>, kept as text.
type OpaqueAttr struct {
	Text string
	Type Type // nil unless ": type" follows
}

// DenseAttr is a constant tensor. It shares its elements with whoever made it.
type DenseAttr struct {
	typ    TensorType
	values *tensor.Tensor
}

// Dense returns the attribute for an array, which must not change afterwards.
func Dense(values *tensor.Tensor) DenseAttr { return DenseAttr{TypeOf(values), values} }

// DenseOf returns an attribute of the given type. If values has one element, that fills the whole shape.
func DenseOf(typ TensorType, values *tensor.Tensor) DenseAttr { return DenseAttr{typ, values} }

// Type returns the constant's type.
func (a DenseAttr) Type() TensorType { return a.typ }

// Stored returns the elements as they are held: all of them, or the one that fills the shape.
func (a DenseAttr) Stored() *tensor.Tensor { return a.values }

// Splat reports whether the constant has elements and they are all the same.
func (a DenseAttr) Splat() bool {
	switch {
	case a.values.Len() == 0:
		return false
	case a.values.DType() == tensor.String:
		text := tensor.Data[string](a.values)
		return slices.Equal(text[1:], text[:len(text)-1])
	}
	data, size := a.values.Bytes(), a.values.DType().Size()
	return bytes.Equal(data[size:], data[:len(data)-size])
}

// Tensor returns all the elements. It allocates only if one element stands for the rest.
func (a DenseAttr) Tensor() *tensor.Tensor {
	shape := a.typ.Shape()
	if a.values.Shape().Equal(shape) {
		return a.values
	}
	if a.values.Len() == shape.Len() {
		return a.values.Reshape(shape...)
	}
	if a.values.DType() == tensor.String {
		return tensor.Of(slices.Repeat(tensor.Data[string](a.values), shape.Len())).Reshape(shape...)
	}
	full := tensor.New(a.values.DType(), shape...)
	data := full.Bytes()
	for n := copy(data, a.values.Bytes()); n < len(data); {
		n += copy(data[n:], data[:n])
	}
	return full
}

// NamedAttr is one entry of a DictAttr.
type NamedAttr struct {
	Name  string
	Value Attr
}

// DictAttr is a dictionary, sorted by name.
type DictAttr []NamedAttr

// Attrs is a dictionary in the form that is short to write.
type Attrs map[string]Attr

// Dict returns the entries that are not nil, sorted.
func (attrs Attrs) Dict() DictAttr {
	dict := make(DictAttr, 0, len(attrs))
	for name, value := range attrs {
		if value != nil {
			dict = append(dict, NamedAttr{name, value})
		}
	}
	slices.SortFunc(dict, func(a, b NamedAttr) int { return strings.Compare(a.Name, b.Name) })
	return dict
}

func (d DictAttr) find(name string) (int, bool) {
	return slices.BinarySearchFunc(d, name, func(entry NamedAttr, name string) int { return strings.Compare(entry.Name, name) })
}

// Get returns the named entry, or nil.
func (d DictAttr) Get(name string) Attr {
	if i, ok := d.find(name); ok {
		return d[i].Value
	}
	return nil
}

// With returns a copy with the entry set, or removed if value is nil.
func (d DictAttr) With(name string, value Attr) DictAttr {
	i, found := d.find(name)
	rest := d[i:]
	if found {
		rest = rest[1:]
	}
	if value == nil {
		return slices.Concat(d[:i], rest)
	}
	return slices.Concat(d[:i], DictAttr{{name, value}}, rest)
}

func (UnitAttr) isAttr()       {}
func (BoolAttr) isAttr()       {}
func (StringAttr) isAttr()     {}
func (SymbolAttr) isAttr()     {}
func (ArrayAttr) isAttr()      {}
func (TypeAttr) isAttr()       {}
func (DenseArrayAttr) isAttr() {}
func (IntAttr) isAttr()        {}
func (FloatAttr) isAttr()      {}
func (DialectAttr) isAttr()    {}
func (OpaqueAttr) isAttr()     {}
func (DenseAttr) isAttr()      {}
func (DictAttr) isAttr()       {}

// I32Attr returns n : i32.
func I32Attr(n int) IntAttr { return IntAttr{int64(n), I32} }

// I64Attr returns n : i64.
func I64Attr(n int) IntAttr { return IntAttr{int64(n), I64} }

// F32Attr returns x : f32.
func F32Attr(x float64) FloatAttr { return FloatAttr{float64(float32(x)), F32} }

// IntArray returns [a, b, …] with entries of the given type.
func IntArray(typ Type, values ...int) ArrayAttr {
	array := make(ArrayAttr, len(values))
	for i, n := range values {
		array[i] = IntAttr{int64(n), typ}
	}
	return array
}

// I64Array returns array<i64: a, b, …>.
func I64Array(values ...int) DenseArrayAttr {
	return DenseArrayAttr{tensor.FromInts(tensor.Int64, values...)}
}

// I32Array returns array<i32: a, b, …>.
func I32Array(values ...int) DenseArrayAttr {
	return DenseArrayAttr{tensor.FromInts(tensor.Int32, values...)}
}

// IntsOf returns the integers of an array, dense array or dense attribute; nil for any other.
func IntsOf(attr Attr) []int {
	switch a := attr.(type) {
	case DenseArrayAttr:
		return a.Values.Ints()
	case DenseAttr:
		return a.Tensor().Ints()
	case ArrayAttr:
		values := make([]int, len(a))
		for i, item := range a {
			n, _ := item.(IntAttr)
			values[i] = int(n.Value)
		}
		return values
	}
	return nil
}

// EqualAttr reports whether two attributes, which may be nil, are the same.
func EqualAttr(a, b Attr) bool {
	switch a := a.(type) {
	case ArrayAttr:
		b, ok := b.(ArrayAttr)
		return ok && slices.EqualFunc(a, b, EqualAttr)
	case DictAttr:
		b, ok := b.(DictAttr)
		return ok && slices.EqualFunc(a, b, func(x, y NamedAttr) bool { return x.Name == y.Name && EqualAttr(x.Value, y.Value) })
	case FloatAttr:
		b, ok := b.(FloatAttr)
		return ok && a.Type == b.Type && math.Float64bits(a.Value) == math.Float64bits(b.Value)
	case DenseArrayAttr:
		b, ok := b.(DenseArrayAttr)
		return ok && a.Values.Equal(b.Values)
	case DenseAttr:
		b, ok := b.(DenseAttr)
		return ok && a.equal(b)
	}
	return a == b
}

func (a DenseAttr) equal(b DenseAttr) bool {
	if a.typ != b.typ || a.values == b.values {
		return a.typ == b.typ
	}
	x, y := a.values.Reshape(a.values.Len()), b.values.Reshape(b.values.Len())
	if x.Len() == y.Len() {
		return x.Equal(y)
	}
	return a.Splat() && b.Splat() && x.Slice(0, 1).Equal(y.Slice(0, 1))
}
