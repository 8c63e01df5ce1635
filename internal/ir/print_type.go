package ir

import (
	"math"
	"strconv"
	"strings"

	"github.com/quern-ml/quern/tensor"
)

func (t ScalarType) String() string { return t.name }
func (t TensorType) String() string { return string(appendType(nil, t)) }
func (t QuantType) String() string  { return string(appendType(nil, t)) }
func (t FuncType) String() string   { return string(appendType(nil, t)) }
func (t NamedType) String() string  { return string(appendType(nil, t)) }
func (l typeList) String() string   { return string(appendTypes(nil, l.items())) }

func appendType(out []byte, t Type) []byte {
	switch t := t.(type) {
	case ScalarType:
		return append(out, t.name...)
	case TensorType:
		return t.appendTo(out)
	case QuantType:
		return t.appendTo(out)
	case FuncType:
		out = append(appendTypes(append(out, '('), t.Inputs()), ") -> "...)
		return appendResultTypes(out, t.Results())
	case NamedType:
		if out = append(out, t.Name...); t.Body != "" || t.params.head != nil || t.Name == "tuple" {
			out = append(appendTypes(append(append(out, '<'), t.Body...), t.Params()), '>')
		}
		return out
	}
	return append(out, "<<NULL TYPE>>"...)
}

func appendTypes(out []byte, types []Type) []byte {
	for i, t := range types {
		out = appendType(appendComma(out, i), t)
	}
	return out
}

func appendResultTypes(out []byte, types []Type) []byte {
	if len(types) == 1 {
		if _, function := types[0].(FuncType); !function {
			return appendType(out, types[0])
		}
	}
	return append(appendTypes(append(out, '('), types), ')')
}

// appendComma writes what comes before item i of a list.
func appendComma(out []byte, i int) []byte {
	if i > 0 {
		return append(out, ',', ' ')
	}
	return out
}

func (t TensorType) appendTo(out []byte) []byte {
	if out = append(out, "tensor<"...); !t.ranked {
		out = append(out, "*x"...)
	}
	for _, extent := range t.Shape() {
		if extent < 0 {
			out = append(out, "?x"...)
		} else {
			out = append(strconv.AppendInt(out, int64(extent), 10), 'x')
		}
	}
	if out = appendType(out, t.elem); t.encoding != "" {
		out = append(append(out, ", "...), t.encoding...)
	}
	return append(out, '>')
}

func (t QuantType) appendTo(out []byte) []byte {
	out = append(append(out, "!quant.uniform<"...), strings.Replace(scalarNames[t.Storage], "ui", "u", 1)...)
	if least, greatest := t.Storage.Range(); t.Min != least || t.Max != greatest {
		out = strconv.AppendInt(append(out, '<'), t.Min, 10)
		out = append(strconv.AppendInt(append(out, ':'), t.Max, 10), '>')
	}
	out = append(append(out, ':'), scalarNames[t.Expressed]...)
	if t.Axis == PerTensor {
		out = append(out, ", "...)
	} else {
		out = append(strconv.AppendInt(append(out, ':'), int64(t.Axis), 10), ", {"...)
	}
	for i, scale := range t.Scales() {
		if i > 0 {
			out = append(out, ',')
		}
		out = appendFloat(out, scale, tensor.Float64, math.Float64bits(scale))
		if zeros := t.Zeros(); i < len(zeros) && zeros[i] != 0 {
			out = strconv.AppendInt(append(out, ':'), zeros[i], 10)
		}
	}
	if t.Axis != PerTensor {
		out = append(out, '}')
	}
	return append(out, '>')
}
