package bytecode

import (
	"math"

	hlo "github.com/quern-ml/quern/internal/dialect/stablehlo"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// VHLO's types and attributes are read straight into their StableHLO forms.

var vhloScalars = map[uint64]tensor.DType{
	0: tensor.Bool, 2: tensor.BFloat16, 3: tensor.Float16, 4: tensor.Float32, 5: tensor.Float64,
	6: tensor.Float8E4M3FN, 7: tensor.Float8E5M2, 27: tensor.Float8E4M3FNUZ, 28: tensor.Float8E5M2FNUZ, 29: tensor.Float8E4M3B11FNUZ,
	35: tensor.Float8E4M3, 36: tensor.Float8E3M4, 37: tensor.Float4E2M1FN, 38: tensor.Float6E2M3FN, 39: tensor.Float6E3M2FN, 40: tensor.Float8E8M0FNU,
	31: tensor.Int2, 10: tensor.Int4, 11: tensor.Int8, 12: tensor.Int16, 13: tensor.Int32, 14: tensor.Int64,
	32: tensor.Uint2, 15: tensor.Uint4, 16: tensor.Uint8, 17: tensor.Uint16, 18: tensor.Uint32, 19: tensor.Uint64,
}

func (r *reader) vhloType(s *stream) ir.Type {
	code := s.uint()
	switch code {
	case 1:
		return r.complexType(s)
	case 8:
		return ir.Func(r.typeList(s), r.typeList(s))
	case 9:
		return ir.Index
	case 20, 21:
		return r.tensorType(s, code == 21)
	case 22:
		return ir.Named("!stablehlo.token")
	case 23:
		return ir.Named("tuple", r.typeList(s)...)
	case 24, 30:
		return r.quantType(s, code == 30)
	case 25:
		return ir.Unranked(r.elementType(s))
	case 33:
		return ir.None
	case 34:
		return ir.NamedScalar("tf32", tensor.Float32)
	}
	if vhloScalars[code] == tensor.Invalid {
		fail.With("VHLO types of kind %d are not supported", code)
	}
	return ir.Scalar(vhloScalars[code])
}

func (r *reader) quantType(s *stream, perAxis bool) ir.Type {
	signed, storage, expressed := s.uint()&1 != 0, ir.DTypeOf(r.typ(s)), ir.DTypeOf(r.typ(s))
	if !storage.IsInteger() || !expressed.IsFloat() {
		s.damaged("a quantized type stores %v for %v", storage, expressed)
	}
	if !signed && storage.IsSigned() {
		storage += tensor.Uint2 - tensor.Int2
	}
	scale := func() float64 { return math.Float64frombits(uint64(s.int())) }
	var q ir.QuantType
	if perAxis {
		axis, least, greatest := int(s.uint()&math.MaxInt32), s.int(), s.int()
		q = ir.QuantPerAxis(storage, axis, list(s, scale), list(s, s.int))
		q.Min, q.Max = least, greatest
	} else {
		q = ir.Quant(storage, scale(), s.int())
		q.Min, q.Max = s.int(), s.int()
	}
	if q.Expressed = expressed; len(q.Scales()) == 0 || len(q.Scales()) != len(q.Zeros()) {
		s.damaged("a quantized type has %d scales and %d zero points", len(q.Scales()), len(q.Zeros()))
	}
	return q
}

// vhloEnums gives each enum's name, and then its values in order.
var vhloEnums = map[uint64][]string{
	3:  append([]string{"comparison_direction"}, hlo.Directions...),
	4:  {"comparison_type", "NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"},
	7:  {"fft_type", "FFT", "IFFT", "RFFT", "IRFFT"},
	11: {"precision", "DEFAULT", "HIGH", "HIGHEST"},
	12: {"rng_algorithm", "DEFAULT", "THREE_FRY", "PHILOX"},
	13: {"rng_distribution", "INVALID", "UNIFORM", "NORMAL"},
	16: {"transpose", "TRANSPOSE_INVALID", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"},
}

func (r *reader) vhloAttr(s *stream) ir.Attr {
	code := s.uint()
	switch code {
	case 1:
		return r.array(s)
	case 2:
		return ir.BoolAttr(s.uint() != 0)
	case 5:
		return ir.I32Attr(int(s.uint() & math.MaxInt32))
	case 6:
		return r.dict(s)
	case 8, 9:
		return r.number(s)
	case 14:
		return ir.StringAttr(at(s, "string", r.strings, s.uint()))
	case 15:
		return r.dense(s)
	case 17:
		return ir.TypeAttr{Type: r.typ(s)}
	}
	if enum := vhloEnums[code]; enum != nil {
		return hlo.Enum(enum[0], at(s, enum[0], enum[1:], s.uint()))
	}
	return ir.UnitAttr{} // a hint to a compiler: aliases, bounds, accuracy
}
