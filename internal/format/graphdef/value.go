package graphdef

import (
	"cmp"
	"math"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/format/wire"
	"github.com/quern-ml/quern/internal/ir"
	"google.golang.org/protobuf/encoding/protowire"
)

// Value is an encoded AttrValue.
type Value wire.Message

// The fields of an AttrValue. Those of its list have the same numbers, except for listFunc.
const (
	valueList = iota + 1
	valueString
	valueInt
	valueFloat
	valueBool
	valueType
	valueShape
	valueTensor
	listFunc
	valueFunc
)

const shapeDim, shapeUnranked, dimSize = 2, 3, 1

// maxRank is TensorFlow's own limit.
const maxRank = 254

func (v Value) get(number protowire.Number) wire.Field { return wire.Message(v).Get(number) }

// Func returns the name of the function that v refers to.
func (v Value) Func() string { return v.get(valueFunc).Data.Get(1).String() }

// Tensor returns the constant that v holds.
func (v Value) Tensor() ir.DenseAttr { return decodeTensor(v.get(valueTensor).Data) }

// shaped returns the tensor type with the shape that v holds; an unranked one if it holds none.
func (v Value) shaped(elem ir.Type) ir.TensorType {
	if f := v.get(valueShape); f.Number != 0 {
		return Shaped(f.Data, elem)
	}
	return ir.Unranked(elem)
}

// Shaped returns the tensor type with the shape in a TensorShapeProto.
func Shaped(shape wire.Message, elem ir.Type) ir.TensorType {
	var extents []int
	for f := range shape.Fields() {
		if f.Number == shapeUnranked && f.Bits != 0 {
			return ir.Unranked(elem)
		}
		if f.Number == shapeDim {
			extents = append(extents, max(f.Data.Get(dimSize).Int(), ir.Dynamic))
		}
	}
	if len(extents) > maxRank {
		fail.With("a shape has %d axes", len(extents))
	}
	return ir.Tensor(elem, extents...)
}

// attr decodes v, and reports each function that it refers to. It returns nil for an empty value.
func (v Value) attr(refer func(function string)) ir.Attr {
	for f := range wire.Message(v).Fields() {
		if f.Number != valueList {
			return decodeItem(f, refer)
		}
		list := ir.ArrayAttr{}
		for item := range f.Data.Fields() {
			switch item.Number {
			case valueInt, valueBool, valueType, valueFloat:
				encoding := protowire.VarintType
				if item.Number == valueFloat {
					encoding = protowire.Fixed32Type
				}
				for bits := range item.Numbers(encoding) {
					list = append(list, decodeItem(wire.Field{Number: item.Number, Bits: bits}, refer))
				}
			case listFunc:
				list = append(list, decodeItem(wire.Field{Number: valueFunc, Data: item.Data}, refer))
			case valueString, valueShape, valueTensor:
				list = append(list, decodeItem(item, refer))
			}
		}
		return list
	}
	return nil
}

func decodeItem(f wire.Field, refer func(string)) ir.Attr {
	switch f.Number {
	case valueString:
		return ir.StringAttr(f.Data)
	case valueInt:
		return ir.I64Attr(f.Int())
	case valueFloat:
		return ir.F32Attr(float64(math.Float32frombits(uint32(f.Bits))))
	case valueBool:
		return ir.BoolAttr(f.Bits != 0)
	case valueType:
		return ir.TypeAttr{Type: Elem(f.Int())}
	case valueShape:
		return tf.ShapeAttr(Shaped(f.Data, ir.F32))
	case valueTensor:
		return decodeTensor(f.Data)
	case valueFunc:
		name := f.Data.Get(1).String()
		refer(name)
		return ir.SymbolAttr(name)
	}
	return nil
}

// encodeValue returns the AttrValue for an attribute, in which functions go by their new names.
func encodeValue(attr ir.Attr, renamed map[string]string) wire.Message {
	list, ok := attr.(ir.ArrayAttr)
	if dense, isDense := attr.(ir.DenseArrayAttr); isDense {
		list, ok = ir.IntArray(ir.I64, dense.Values.Ints()...), true
	}
	if !ok {
		return appendItem(nil, attr, valueFunc, renamed)
	}
	var items wire.Message
	for _, item := range list {
		items = appendItem(items, item, listFunc, renamed)
	}
	return wire.Message{}.With(valueList, items)
}

func appendItem(m wire.Message, attr ir.Attr, funcField protowire.Number, renamed map[string]string) wire.Message {
	switch a := attr.(type) {
	case ir.UnitAttr:
		return m
	case ir.StringAttr:
		if elem := mangledType(string(a)); elem != nil {
			return m.WithInt(valueType, typeNumber(elem))
		}
		return m.WithString(valueString, string(a))
	case ir.IntAttr:
		return m.WithInt(valueInt, int(a.Value))
	case ir.FloatAttr:
		return m.WithFixed32(valueFloat, math.Float32bits(float32(a.Value)))
	case ir.BoolAttr:
		return m.WithInt(valueBool, int(protowire.EncodeBool(bool(a))))
	case ir.TypeAttr:
		return m.WithInt(valueType, typeNumber(a.Type))
	case ir.DenseAttr:
		return m.With(valueTensor, encodeTensor(a))
	case ir.SymbolAttr:
		return m.With(funcField, wire.Message{}.WithString(1, cmp.Or(renamed[string(a)], string(a))))
	case ir.DialectAttr:
		if a.Name == funcAttr {
			return m.With(funcField, encodeFunc(a.Body, renamed))
		}
	}
	t, ok := tf.ShapeOf(attr, ir.F32)
	if !ok {
		fail.With("a GraphDef cannot hold the attribute %s", ir.AttrString(attr))
	}
	return m.With(valueShape, encodeShape(t))
}

// encodeFunc reads "@name, {attributes}".
func encodeFunc(body string, renamed map[string]string) (m wire.Message) {
	var name ir.SymbolAttr
	var nested ir.DictAttr
	if err := ir.ParseText(body, func(p *ir.Parser) {
		name, _ = p.Attr().(ir.SymbolAttr)
		p.Expect(",")
		nested, _ = p.Attr().(ir.DictAttr)
	}); err != nil {
		fail.On(err)
	}
	m = m.WithString(1, cmp.Or(renamed[string(name)], string(name)))
	for _, attr := range nested {
		m = m.WithEntry(2, attr.Name, encodeValue(attr.Value, renamed))
	}
	return m
}

// mangledType returns the type that older MLIR files spell as the string "tfdtype$DT_FLOAT", or nil.
func mangledType(text string) ir.Type {
	if name, ok := strings.CutPrefix(text, "tfdtype$"); ok {
		return ElemNamed(name)
	}
	return nil
}

func encodeShape(t ir.TensorType) (m wire.Message) {
	if !t.Ranked() {
		return m.WithInt(shapeUnranked, 1)
	}
	for _, extent := range t.Shape() {
		m = m.With(shapeDim, wire.Message{}.WithInt(dimSize, extent))
	}
	return m
}
