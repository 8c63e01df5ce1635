package tflite

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	hlo "github.com/quern-ml/quern/internal/dialect/stablehlo"
	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// field maps one slot of an options table to an attribute, both ways.
type field struct {
	name string
	// size is the bytes of a scalar, or else vector is the bytes of a vector's element.
	size, vector int
	absent       int64 // the schema's default
	// parent and record name the attribute and the #record<name = value, …> that hold this field, if it is not on its own.
	parent, record string
	// read returns the attribute for a slot's value, or nil for none.
	read  func(r *operatorReader, value slotValue) ir.Attr
	write func(w *operatorWriter, attr ir.Attr) slotValue
}

// slotValue is a scalar's bits, or a vector's memory.
type slotValue struct {
	bits   int64
	vector []byte
}

// or sets the schema's default.
func (f field) or(absent int64) field {
	f.absent = absent
	return f
}

// wide makes an enum take four bytes.
func (f field) wide() field {
	f.size = 4
	return f
}

// as makes an enum's attribute #dialect<kind VALUE> instead of a string.
func (f field) as(dialect, kind string) field {
	read := f.read
	f.read = func(r *operatorReader, value slotValue) ir.Attr {
		return ir.DialectAttr{Name: dialect, Body: fmt.Sprint(kind, " ", read(r, value))}
	}
	return f
}

func scalar(name string, size int, read func(r *operatorReader, bits int64) ir.Attr, write func(w *operatorWriter, attr ir.Attr) int64) field {
	return field{
		name: name, size: size,
		read:  func(r *operatorReader, value slotValue) ir.Attr { return read(r, value.bits) },
		write: func(w *operatorWriter, attr ir.Attr) slotValue { return slotValue{bits: write(w, attr)} },
	}
}

func vector(name string, dtype tensor.DType, read func(*operatorReader, *tensor.Tensor) ir.Attr, write func(*operatorWriter, ir.Attr) *tensor.Tensor) field {
	return field{
		name: name, vector: dtype.Size(),
		read: func(r *operatorReader, value slotValue) ir.Attr {
			items := tensor.New(dtype, len(value.vector)/dtype.Size())
			copy(items.Bytes(), value.vector)
			return read(r, items)
		},
		write: func(w *operatorWriter, attr ir.Attr) slotValue {
			return slotValue{vector: write(w, attr).Convert(dtype).Bytes()}
		},
	}
}

func noAttr(*operatorReader, int64) ir.Attr { return nil }

func intBits(_ *operatorWriter, attr ir.Attr) int64 {
	n, _ := attr.(ir.IntAttr)
	return n.Value
}

func boolBits(on bool) int64 {
	if on {
		return 1
	}
	return 0
}

var unused = scalar("", 1, noAttr, intBits)

func integer(name string) field {
	return scalar(name, 4, func(_ *operatorReader, n int64) ir.Attr { return ir.I32Attr(int(n)) }, intBits)
}

func long(name string) field {
	return scalar(name, 8, func(_ *operatorReader, n int64) ir.Attr { return ir.IntAttr{Value: n, Type: ir.I64} }, intBits)
}

func number(name string) field {
	return scalar(name, 4,
		func(_ *operatorReader, bits int64) ir.Attr {
			return ir.F32Attr(float64(math.Float32frombits(uint32(bits))))
		},
		func(w *operatorWriter, _ ir.Attr) int64 { return int64(math.Float32bits(float32(w.op.Float(name)))) })
}

func flag(name string) field {
	return scalar(name, 1,
		func(_ *operatorReader, n int64) ir.Attr { return ir.BoolAttr(n != 0) },
		func(w *operatorWriter, _ ir.Attr) int64 { return boolBits(w.op.Bool(name)) })
}

func enum(name string, values ...string) field {
	return scalar(name, 1,
		func(_ *operatorReader, n int64) ir.Attr { return ir.StringAttr(pick(name, values, int(n))) },
		func(w *operatorWriter, attr ir.Attr) int64 {
			value := tfl.EnumOf(w.op, name)
			if name == "kernel_type" && w.op.Is("tfl.basic_lstm") {
				value = "BASIC"
			} else if attr == nil {
				return 0
			}
			n := slices.Index(values, value)
			if n < 0 {
				fail.With("has %s %q, which is not one of %s", name, value, strings.Join(values, ", "))
			}
			return int64(n)
		})
}

func elementType(name string) field {
	return scalar(name, 1,
		func(_ *operatorReader, n int64) ir.Attr { return ir.TypeAttr{Type: pick("type", elementTypes, int(n))} },
		func(_ *operatorWriter, attr ir.Attr) int64 {
			typ, _ := attr.(ir.TypeAttr)
			return int64(typeCode(typ.Type))
		})
}

// resultType is an option that repeats a result's element type.
func resultType(index int) field {
	return scalar("", 1, noAttr, func(w *operatorWriter, _ ir.Attr) int64 {
		return int64(typeCode(pick("result", w.op.Results(), index).Type))
	})
}

// biasType tells an int16 kernel to sum in 32 bits, which it must if the bias is int32.
func biasType(input, bias int) field {
	plain := elementType("quantized_bias_type")
	return scalar(plain.name, 1,
		func(r *operatorReader, n int64) ir.Attr {
			if n == 0 || operandType(r.operands, input) != tensor.Int16 {
				return nil
			}
			return plain.read(r, slotValue{bits: n})
		},
		func(w *operatorWriter, attr ir.Attr) int64 {
			switch {
			case sumsInt16In32Bits(w.op, input, bias):
				return int64(typeCode(ir.I32))
			case attr != nil:
				return plain.write(w, attr).bits
			}
			return 0
		})
}

func sumsInt16In32Bits(op *ir.Op, input, bias int) bool {
	return operandType(op.Operands(), input) == tensor.Int16 && operandType(op.Operands(), bias) == tensor.Int32
}

func operandType(operands []*ir.Value, i int) tensor.DType {
	if i >= len(operands) {
		return tensor.Invalid
	}
	return operands[i].DType()
}

// powerOfTwoScale allows the older int16 addition, which shifts where the scales permit it. It means nothing to other types.
var powerOfTwoScale = scalar("pot_scale_int16", 1,
	func(r *operatorReader, n int64) ir.Attr {
		if n == 0 || operandType(r.operands, 0) != tensor.Int16 {
			return nil
		}
		return ir.BoolAttr(true)
	},
	func(w *operatorWriter, attr ir.Attr) int64 {
		return boolBits(attr == ir.BoolAttr(true) || operandType(w.op.Operands(), 0) != tensor.Int16)
	}).or(1)

// region is the index of the subgraph that holds one of the op's regions.
func region(index int) field {
	return scalar("", 4,
		func(r *operatorReader, n int64) ir.Attr {
			r.callees = append(r.callees, r.callee(int(n)))
			return nil
		},
		func(w *operatorWriter, _ ir.Attr) int64 { return int64(pick("region", w.subgraphs, index)) })
}

var regions = vector("", tensor.Int32,
	func(r *operatorReader, indices *tensor.Tensor) ir.Attr {
		for _, n := range indices.Ints() {
			r.callees = append(r.callees, r.callee(n))
		}
		return nil
	},
	func(w *operatorWriter, _ ir.Attr) *tensor.Tensor {
		return tensor.FromInts(tensor.Int32, w.subgraphs...)
	})

// function is the index of the subgraph that a string attribute names.
func function(name string) field {
	return scalar(name, 4,
		func(r *operatorReader, n int64) ir.Attr { return ir.StringAttr(r.callee(int(n)).Symbol()) },
		func(w *operatorWriter, _ ir.Attr) int64 { return int64(w.subgraphOf(name)) })
}

// symbol is like function for a symbol attribute.
func symbol(name string) field {
	f := function(name)
	f.read = func(r *operatorReader, value slotValue) ir.Attr {
		return ir.SymbolAttr(r.callee(int(value.bits)).Symbol())
	}
	return f
}

func text(name string) field {
	return vector(name, tensor.Uint8,
		func(_ *operatorReader, items *tensor.Tensor) ir.Attr { return ir.StringAttr(items.Bytes()) },
		func(w *operatorWriter, _ ir.Attr) *tensor.Tensor { return tensor.Of([]byte(w.op.Str(name))) })
}

func intItems(_ *operatorWriter, attr ir.Attr) *tensor.Tensor {
	return tensor.FromInts(tensor.Int64, ir.IntsOf(attr)...)
}

func integers(name string) field {
	return vector(name, tensor.Int32, func(_ *operatorReader, items *tensor.Tensor) ir.Attr { return ir.IntArray(ir.I64, items.Ints()...) }, intItems)
}

func longs(name string) field {
	return vector(name, tensor.Int64, func(_ *operatorReader, items *tensor.Tensor) ir.Attr { return ir.DenseArrayAttr{Values: items} }, intItems)
}

// perAxis is like longs, with one entry or a pair for each axis of the first operand. TFLite needs it even where StableHLO has a default.
func perAxis(name string, count, usual int) field {
	return vector(name, tensor.Int64,
		func(_ *operatorReader, items *tensor.Tensor) ir.Attr {
			switch {
			case items.Len() == 0:
				return nil
			case count == 2 && items.Len()%2 == 0:
				return ir.Dense(items.Reshape(items.Len()/2, 2))
			}
			return ir.DenseArrayAttr{Values: items}
		},
		func(w *operatorWriter, attr ir.Attr) *tensor.Tensor {
			if attr == nil {
				attr = ir.I64Array(slices.Repeat([]int{usual}, count*len(pick("operand", w.op.Operands(), 0).Shape()))...)
			}
			return intItems(w, attr)
		})
}

func numbers(name string) field {
	return vector(name, tensor.Float32,
		func(_ *operatorReader, items *tensor.Tensor) ir.Attr {
			list := ir.ArrayAttr{}
			for _, x := range items.Floats() {
				list = append(list, ir.F32Attr(x))
			}
			return list
		},
		func(_ *operatorWriter, attr ir.Attr) *tensor.Tensor {
			list, _ := attr.(ir.ArrayAttr)
			items := tensor.New(tensor.Float32, len(list))
			for i, item := range list {
				x, _ := item.(ir.FloatAttr)
				items.SetFloat(i, x.Value)
			}
			return items
		})
}

func gatherPart(f field) field {
	f.parent, f.record = "dimension_numbers", "stablehlo.gather"
	return f
}

func scatterPart(f field) field {
	f.parent, f.record = "scatter_dimension_numbers", "stablehlo.scatter"
	return f
}

func dotPart(f field) field {
	f.parent, f.record = "dot_dimension_numbers", "stablehlo.dot"
	return f
}

func convPart(f field) field {
	f.parent, f.record = "dimension_numbers", "stablehlo.conv"
	return f
}

var (
	spatialPadding = vector("padding", tensor.Int64, func(r *operatorReader, items *tensor.Tensor) ir.Attr {
		return perAxis("", 2, 0).read(r, slotValue{vector: items.Bytes()})
	}, intItems)
	reversal = vector("window_reversal", tensor.Uint8, func(_ *operatorReader, items *tensor.Tensor) ir.Attr {
		return ir.DenseArrayAttr{Values: items.Convert(tensor.Bool)}
	}, intItems)
)

// store adds the field's attribute to an op's.
func (f field) store(attrs ir.Attrs, attr ir.Attr) {
	if f.parent == "" {
		attrs[f.name] = attr
		return
	}
	value := strings.ReplaceAll(fmt.Sprint(ir.IntsOf(attr)), " ", ", ")
	if n, ok := attr.(ir.IntAttr); ok {
		value = strconv.FormatInt(n.Value, 10)
	}
	record, _ := attrs[f.parent].(ir.DialectAttr)
	attrs[f.parent] = ir.DialectAttr{Name: f.record, Body: strings.TrimPrefix(record.Body+", "+f.name+" = "+value, ", ")}
}

// load is the inverse of store.
func (f field) load(op *ir.Op) ir.Attr {
	if f.parent == "" {
		return op.Attr(f.name)
	}
	record, _ := op.Attr(f.parent).(ir.DialectAttr)
	if layout, err := hlo.ConvLayoutOf(op); err == nil {
		record = layout.LongAttr()
	}
	if strings.Contains(record.Body, "batching_dims") {
		fail.With("has batching dimensions, which a .tflite file cannot hold")
	}
	_, rest, _ := strings.Cut(","+strings.ReplaceAll(record.Body, " ", ""), ","+f.name+"=")
	var values []int
	for item := range strings.SplitSeq(rest, ",") {
		n, err := strconv.Atoi(strings.Trim(item, "[]"))
		if err != nil {
			break
		}
		values = append(values, n)
	}
	if f.vector == 0 && len(values) > 0 {
		return ir.I64Attr(values[0])
	}
	return ir.I64Array(values...)
}
