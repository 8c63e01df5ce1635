package tensor

// DType is the element type of a Tensor.
type DType uint8

// The element types. One narrower than a byte still takes a whole byte in a Tensor.
const (
	Invalid DType = iota
	Bool
	Int2
	Int4
	Int8
	Int16
	Int32
	Int64
	Uint2
	Uint4
	Uint8
	Uint16
	Uint32
	Uint64
	Float4E2M1FN
	Float6E2M3FN
	Float6E3M2FN
	Float8E3M4
	Float8E4M3
	Float8E4M3FN
	Float8E4M3FNUZ
	Float8E4M3B11FNUZ
	Float8E5M2
	Float8E5M2FNUZ
	Float8E8M0FNU
	Float16
	BFloat16
	Float32
	Float64
	Complex64
	Complex128
	String
)

var dtypes = [...]struct {
	name   string
	bits   int
	format floatFormat
}{
	Invalid:           {name: "invalid"},
	Bool:              {name: "bool", bits: 1},
	Int2:              {name: "int2", bits: 2},
	Int4:              {name: "int4", bits: 4},
	Int8:              {name: "int8", bits: 8},
	Int16:             {name: "int16", bits: 16},
	Int32:             {name: "int32", bits: 32},
	Int64:             {name: "int64", bits: 64},
	Uint2:             {name: "uint2", bits: 2},
	Uint4:             {name: "uint4", bits: 4},
	Uint8:             {name: "uint8", bits: 8},
	Uint16:            {name: "uint16", bits: 16},
	Uint32:            {name: "uint32", bits: 32},
	Uint64:            {name: "uint64", bits: 64},
	Float4E2M1FN:      {"float4_e2m1fn", 4, floatFormat{2, 1, 1, finiteOnly}},
	Float6E2M3FN:      {"float6_e2m3fn", 6, floatFormat{2, 3, 1, finiteOnly}},
	Float6E3M2FN:      {"float6_e3m2fn", 6, floatFormat{3, 2, 3, finiteOnly}},
	Float8E3M4:        {"float8_e3m4", 8, floatFormat{3, 4, 3, ieee}},
	Float8E4M3:        {"float8_e4m3", 8, floatFormat{4, 3, 7, ieee}},
	Float8E4M3FN:      {"float8_e4m3fn", 8, floatFormat{4, 3, 7, allOnesNaN}},
	Float8E4M3FNUZ:    {"float8_e4m3fnuz", 8, floatFormat{4, 3, 8, negativeZeroNaN}},
	Float8E4M3B11FNUZ: {"float8_e4m3b11fnuz", 8, floatFormat{4, 3, 11, negativeZeroNaN}},
	Float8E5M2:        {"float8_e5m2", 8, floatFormat{5, 2, 15, ieee}},
	Float8E5M2FNUZ:    {"float8_e5m2fnuz", 8, floatFormat{5, 2, 16, negativeZeroNaN}},
	Float8E8M0FNU:     {"float8_e8m0fnu", 8, floatFormat{8, 0, 127, exponentOnly}},
	Float16:           {"float16", 16, floatFormat{5, 10, 15, ieee}},
	BFloat16:          {"bfloat16", 16, floatFormat{8, 7, 127, ieee}},
	Float32:           {name: "float32", bits: 32},
	Float64:           {name: "float64", bits: 64},
	Complex64:         {name: "complex64", bits: 64},
	Complex128:        {name: "complex128", bits: 128},
	String:            {name: "string"},
}

// String returns the name that NumPy gives the type.
func (d DType) String() string { return dtypes[d].name }

// Bits returns the width of a value.
func (d DType) Bits() int { return dtypes[d].bits }

// Size returns the bytes that one element takes in a Tensor; 0 for String.
func (d DType) Size() int { return (d.Bits() + 7) / 8 }

// IsSigned reports whether d is a signed integer type.
func (d DType) IsSigned() bool { return Int2 <= d && d <= Int64 }

// IsUnsigned reports whether d is an unsigned integer type.
func (d DType) IsUnsigned() bool { return Uint2 <= d && d <= Uint64 }

// IsInteger reports whether d is an integer type. Bool is not one.
func (d DType) IsInteger() bool { return d.IsSigned() || d.IsUnsigned() }

// IsFloat reports whether d is a real floating-point type.
func (d DType) IsFloat() bool { return Float4E2M1FN <= d && d <= Float64 }

// IsComplex reports whether d is a complex type.
func (d DType) IsComplex() bool { return d == Complex64 || d == Complex128 }

// Range returns the least and greatest values of an integer type. Uint64's greatest is capped at Int64's.
func (d DType) Range() (least, greatest int64) {
	if d.IsSigned() {
		least = -1 << (d.Bits() - 1)
		return least, ^least
	}
	return 0, ^(-1 << min(d.Bits(), 63))
}
