package stablehlo

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

var hooks = ir.Hooks{
	"direction":    ir.EnumHook("stablehlo", "comparison_direction"),
	"comparison":   ir.EnumHook("stablehlo", "comparison_type"),
	"fft":          ir.EnumHook("stablehlo", "fft_type"),
	"distribution": ir.EnumHook("stablehlo", "rng_distribution"),
	"generator":    ir.EnumHook("stablehlo", "rng_algorithm"),
	"precision":    ir.AttrHook(parsePrecisions, printPrecisions),
	"dot":          ir.AttrHook(parseDot, printDot),
	"layout":       {Parse: parseLayout, Print: printLayout, Fits: func(op *ir.Op, _ string) bool { _, err := ConvLayoutOf(op); return err == nil }},
	"string":       ir.AttrHook(func(p *ir.Parser) ir.StringAttr { return ir.StringAttr(p.Quoted()) }, func(p *ir.Printer, a ir.StringAttr) { p.Attr(a) }),
	"float":        ir.AttrHook(parseFloat, func(p *ir.Printer, a ir.FloatAttr) { p.Text(strings.TrimSuffix(ir.AttrString(a), " : f64")) }),
	"algorithm": ir.AttrHook(
		func(p *ir.Parser) ir.DialectAttr {
			return ir.DialectAttr{Name: "stablehlo.dot_algorithm", Body: p.Bracketed()}
		},
		func(p *ir.Printer, a ir.DialectAttr) { p.Text("<", a.Body, ">") }),
	"format":   {Parse: parseFormat, Print: printFormat, Attrs: []string{"exponent_bits", "mantissa_bits"}},
	"ranges":   {Parse: parseRanges, Print: printRanges, Fits: rangesFit, Attrs: rangeAttrs},
	"window":   {Parse: parseWindow, Print: printWindow, Attrs: windowAttrs},
	"constant": {Parse: parseConstant, Print: printConstant},
	"reduce":   {Parse: parseReduce, Print: printReduce, Fits: reduceFits},
	"while":    {Parse: parseWhile, Print: printWhile, Fits: whileFits},
	"scan":     {Parse: parseScan, Print: printScan, Fits: func(op *ir.Op, _ string) bool { return op.Body() != nil }},
	"pairwise": {Parse: parsePairwise, Print: printPairwise, Fits: func(op *ir.Op, _ string) bool { return sameTypes(op.Operands(), op.Results()) }},
	"select":   shortTypes(func(op *ir.Op) []*ir.Value { return op.Operands()[:2] }, selectTypes),
	"complex":  shortTypes((*ir.Op).Results, complexTypes),
	"tuple":    shortTypes((*ir.Op).Results, tupleTypes),
}

func sameTypes(a, b []*ir.Value) bool { return slices.Equal(ir.TypesOf(a), ir.TypesOf(b)) }

// shortTypes shows the types of just some values, if expand gives back the rest, and otherwise the functional type.
func shortTypes(shown func(*ir.Op) []*ir.Value, expand func(shown []ir.Type) (operands []ir.Type, result ir.Type)) ir.Hook {
	return ir.Hook{
		Parse: func(p *ir.Parser, s *ir.OpState, _ string) {
			if p.Peek("(") {
				p.FunctionalType(s)
				return
			}
			operands, result := expand(p.Types())
			s.OperandTypes, s.Results = operands, []ir.Type{result}
		},
		Print: func(p *ir.Printer, op *ir.Op, _ string) {
			if operands, result := expand(ir.TypesOf(shown(op))); result == op.Result(0).Type && slices.Equal(operands, ir.TypesOf(op.Operands())) {
				p.TypesOf(shown(op))
			} else {
				p.FunctionalType(op)
			}
		},
	}
}

func selectTypes(shown []ir.Type) ([]ir.Type, ir.Type) {
	result := shown[len(shown)-1]
	return append(shown, result), result
}

func complexTypes(shown []ir.Type) ([]ir.Type, ir.Type) {
	whole, _ := shown[0].(ir.TensorType)
	part := whole.WithElem(ir.F32)
	if ir.DTypeOf(whole) == tensor.Complex128 {
		part = whole.WithElem(ir.F64)
	}
	return []ir.Type{part, part}, shown[0]
}

func tupleTypes(shown []ir.Type) ([]ir.Type, ir.Type) {
	tuple, _ := shown[0].(ir.NamedType)
	return tuple.Params(), shown[0]
}

func parsePairwise(p *ir.Parser, s *ir.OpState, _ string) {
	if p.Accept("(") {
		p.Expect(")")
		return
	}
	p.Operands(s)
	p.Expect(":")
	s.Results = p.Types()
	s.OperandTypes = s.Results
}

func printPairwise(p *ir.Printer, op *ir.Op, _ string) {
	if len(op.Operands()) == 0 {
		p.Text("()")
		return
	}
	p.Text(" ")
	p.Values(op.Operands())
	p.Text(" : ")
	p.TypesOf(op.Operands())
}

// A constant whose result type is not its value's, as a quantized one, is written almost in the generic form.
func parseConstant(p *ir.Parser, s *ir.OpState, _ string) {
	if p.Accept("(") {
		if p.Expect(")"); p.Accept("<") {
			p.AttrDict(s)
			p.Expect(">")
		}
		p.AttrDict(s)
		p.Expect(":")
		p.FunctionalType(s)
		return
	}
	p.AttrDict(s)
	value := p.Attr()
	if s.Results = []ir.Type{ir.TypeOfAttr(value)}; s.Results[0] == nil {
		p.Failf("expected a constant with a type")
	}
	s.Op.SetAttr("value", value)
}

func printConstant(p *ir.Printer, op *ir.Op, _ string) {
	value := op.Attr("value")
	if ir.TypeOfAttr(value) == op.Result(0).Type {
		p.AttrDict(op, "value")
		p.Text(" ")
		p.Attr(value)
		return
	}
	p.Text("() <{value = ")
	p.Attr(value)
	p.Text("}>")
	p.AttrDict(op, "value")
	p.Text(" : ")
	p.FunctionalType(op)
}

// parseFloat leaves alone any ": type" that follows, since that is the op's.
func parseFloat(p *ir.Parser) ir.FloatAttr { return ir.FloatAttr{Value: p.Float(), Type: ir.F64} }

func parsePrecisions(p *ir.Parser) ir.ArrayAttr {
	list := ir.ArrayAttr{}
	p.List("[", "]", func() { list = append(list, Enum("precision", p.Keyword())) })
	return list
}

func printPrecisions(p *ir.Printer, list ir.ArrayAttr) {
	p.Text("[")
	for i, attr := range list {
		p.Comma(i)
		p.Text(enumValue(attr))
	}
	p.Text("]")
}

func parseDot(p *ir.Parser) ir.DialectAttr {
	pair := func() (left, right []int) {
		p.Expect("=")
		left = p.IntList()
		p.Expect("x")
		return left, p.IntList()
	}
	var d Dot
	if p.Accept("batching_dims") {
		d.LHSBatch, d.RHSBatch = pair()
		p.Expect(",")
	}
	p.Expect("contracting_dims")
	d.LHSContract, d.RHSContract = pair()
	return d.Attr()
}

func printDot(p *ir.Printer, attr ir.DialectAttr) {
	d := dotFrom(attr)
	if len(d.LHSBatch)+len(d.RHSBatch) > 0 {
		p.Text("batching_dims = ", formatList(d.LHSBatch), " x ", formatList(d.RHSBatch), ", ")
	}
	p.Text("contracting_dims = ", formatList(d.LHSContract), " x ", formatList(d.RHSContract))
}

func parseLayout(p *ir.Parser, s *ir.OpState, attr string) {
	var body string
	for _, before := range []string{"", "x", "->"} {
		if before != "" {
			p.Expect(before)
		}
		if !p.Peek("[") {
			p.Expect("[")
		}
		body += before + "[" + p.Bracketed() + "]"
	}
	layout, err := parseConvLayout(ir.DialectAttr{Body: body})
	if err != nil {
		p.Failf("the convolution %v", err)
	}
	s.Op.SetAttr(attr, layout.Attr())
}

func printLayout(p *ir.Printer, op *ir.Op, _ string) {
	layout, _ := ConvLayoutOf(op)
	p.Text(layout.Attr().Body)
}

var (
	windowKeys  = []string{"stride", "pad", "lhs_dilate", "rhs_dilate", "reverse"}
	windowAttrs = []string{"window_strides", "padding", "lhs_dilation", "rhs_dilation", "window_reversal"}
)

// Padding returns the attribute that holds a low and a high padding for each axis.
func Padding(low, high []int) ir.DenseAttr {
	var pairs []int
	for axis := range low {
		pairs = append(pairs, low[axis], high[axis])
	}
	return ir.Dense(tensor.FromInts(tensor.Int64, pairs...).Reshape(len(low), 2))
}

func parseWindow(p *ir.Parser, s *ir.OpState, _ string) {
	p.List("{", "}", func() {
		i := slices.IndexFunc(windowKeys, p.Accept)
		if i < 0 {
			p.Failf("expected one of %s", strings.Join(windowKeys, ", "))
		}
		p.Expect("=")
		s.Op.SetAttr(windowAttrs[i], parseWindowList(p, windowKeys[i]))
	})
}

func parseWindowList(p *ir.Parser, key string) ir.Attr {
	switch key {
	case "pad":
		var low, high []int
		p.List("[", "]", func() {
			pair := p.IntList()
			if len(pair) != 2 {
				p.Failf("expected a low and a high padding")
			}
			low, high = append(low, pair[0]), append(high, pair[1])
		})
		return Padding(low, high)
	case "reverse":
		var flags []bool
		p.List("[", "]", func() { flags = append(flags, p.Accept("true") || !p.Accept("false") && p.Int() != 0) })
		return ir.DenseArrayAttr{Values: tensor.Of(flags)}
	}
	return ir.I64Array(p.IntList()...)
}

func printWindow(p *ir.Printer, op *ir.Op, _ string) {
	var parts []string
	for i, key := range windowKeys {
		if op.Attr(windowAttrs[i]) == nil {
			continue
		}
		list := op.Ints(windowAttrs[i])
		text := formatList(list)
		switch key {
		case "pad":
			text = strings.ReplaceAll(fmt.Sprint(slices.Collect(slices.Chunk(list, 2))), " ", ", ")
		case "reverse":
			text = strings.NewReplacer("0", "false", "1", "true").Replace(text)
		}
		parts = append(parts, key+" = "+text)
	}
	p.Text("{", strings.Join(parts, ", "), "}")
}

func parseFormat(p *ir.Parser, s *ir.OpState, _ string) {
	var exponent, mantissa int
	if _, err := fmt.Sscanf(strings.Replace(p.Keyword(), "m", " ", 1), "e%d %d", &exponent, &mantissa); err != nil || exponent < 1 {
		p.Failf("expected a format such as e5m10")
	}
	s.Op.SetAttr("exponent_bits", ir.I32Attr(exponent))
	s.Op.SetAttr("mantissa_bits", ir.I32Attr(mantissa))
}

func printFormat(p *ir.Printer, op *ir.Op, _ string) {
	p.Text(fmt.Sprintf("e%dm%d", op.Int("exponent_bits"), op.Int("mantissa_bits")))
}

var rangeAttrs = []string{"start_indices", "limit_indices", "strides"}

func parseRanges(p *ir.Parser, s *ir.OpState, _ string) {
	var starts, limits, steps []int
	p.List("[", "]", func() {
		starts = append(starts, p.Int())
		p.Expect(":")
		if limits, steps = append(limits, p.Int()), append(steps, 1); p.Accept(":") {
			steps[len(steps)-1] = p.Int()
		}
	})
	for i, list := range [][]int{starts, limits, steps} {
		s.Op.SetAttr(rangeAttrs[i], ir.I64Array(list...))
	}
}

func rangesFit(op *ir.Op, _ string) bool {
	n := len(op.Ints("strides"))
	return len(op.Ints("start_indices")) == n && len(op.Ints("limit_indices")) == n
}

func printRanges(p *ir.Printer, op *ir.Op, _ string) {
	limits, steps := op.Ints("limit_indices"), op.Ints("strides")
	p.Text("[")
	for axis, start := range op.Ints("start_indices") {
		p.Comma(axis)
		p.Text(strconv.Itoa(start), ":", strconv.Itoa(limits[axis]))
		if steps[axis] != 1 {
			p.Text(":", strconv.Itoa(steps[axis]))
		}
	}
	p.Text("]")
}
