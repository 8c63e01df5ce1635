package stablehlo

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// MaxList bounds the length of an attribute that lists axes, extents or processes.
const MaxList = 1 << 16

func (r *row) verify(op *ir.Op) (err error) {
	defer fail.Into(&err)
	for _, region := range op.Regions() {
		fail.Unless(len(region.Blocks()) == 1, "requires one block in each region")
	}
	for _, attr := range op.Attrs {
		if list, ok := attr.Value.(ir.DenseAttr); ok && attr.Name != "value" && op.Def.Attr(attr.Name) != nil {
			fail.Unless(list.Type().Shape().Len() <= MaxList, "has more than %d entries in %s", MaxList, attr.Name)
		}
	}
	if r.elements != "" && !r.elements.admit(op.Operand(0).Elem()) {
		return fmt.Errorf("does not take elements of type %v", op.Operand(0).Elem())
	}
	if r.check != nil {
		r.check(op)
	}
	if r.shape == nil || slices.ContainsFunc(op.Operands(), func(v *ir.Value) bool { return v.Rank() < 0 }) {
		return nil
	}
	if want, result := r.shape(op), op.Result(0); !fits(result, want) {
		return fmt.Errorf("gives shape %v, which does not match result type %v", want, result.Type)
	}
	return nil
}

// classes lists kinds of element by letter: bool, integer, float, complex.
type classes string

func (c classes) admit(elem ir.Type) bool {
	_, plain := elem.(ir.ScalarType)
	dtype, class := ir.DTypeOf(elem), "b"
	switch {
	case !plain: // quantized, in this dialect's way or TensorFlow's
		return true
	case dtype.IsInteger():
		class = "i"
	case dtype.IsFloat():
		class = "f"
	case dtype.IsComplex():
		class = "c"
	}
	return strings.Contains(string(c), class)
}

func fits(v *ir.Value, shape tensor.Shape) bool {
	return v.Rank() < 0 || ir.ShapesAgree(v.Shape(), shape)
}

// sameElement lets quantized types differ in their parameters.
func sameElement(a, b *ir.Value) bool {
	_, plain := a.Elem().(ir.ScalarType)
	_, alsoPlain := b.Elem().(ir.ScalarType)
	return plain == alsoPlain && (!plain || a.DType() == b.DType())
}

func sameElements(op *ir.Op) {
	for _, v := range op.Operands() {
		if !sameElement(v, op.Result(0)) {
			fail.Unless(false, "requires one element type for all operands and results, not %v and %v", v.Elem(), op.Result(0).Elem())
		}
	}
}

func requireAxes(what string, axes []int, rank int) {
	if rank >= 0 && !dims.Distinct(axes, rank) {
		fail.Unless(false, "%s %v must be distinct axes of rank %d", what, axes, rank)
	}
}

func checkCompare(op *ir.Op) {
	direction := EnumOf(op, "comparison_direction")
	fail.Unless(slices.Contains(Directions, direction), "has the unknown direction %q", direction)
	fail.Unless(sameElement(op.Operand(0), op.Operand(1)), "requires operands of one element type")
	fail.Unless(op.Result(0).DType() == tensor.Bool, "must give i1")
}

// Directions lists the ways to compare.
var Directions = []string{"EQ", "NE", "GE", "GT", "LE", "LT"}

func checkIota(op *ir.Op) {
	requireAxes("iota_dimension", []int{op.Int("iota_dimension")}, op.Result(0).Rank())
}

func checkDimension(op *ir.Op) {
	requireAxes("dimension", []int{op.Int("dimension")}, op.Operand(0).Rank())
}

func checkReshape(op *ir.Op) {
	sameElements(op)
	from, to := op.Operand(0).Tensor(), op.Result(0).Tensor()
	fail.Unless(!from.Static() || !to.Static() || from.Shape().Len() == to.Shape().Len(), "cannot reshape %v to %v", from, to)
}

func checkBroadcast(op *ir.Op) {
	x, result, axes := op.Operand(0), op.Result(0), op.Ints("broadcast_dimensions")
	fail.Unless(sameElement(x, result), "must keep the element type")
	if x.Rank() < 0 || result.Rank() < 0 {
		return
	}
	requireAxes("broadcast_dimensions", axes, result.Rank())
	stretches := func(from, to int) bool { return from == 1 || ir.ExtentsAgree(from, to) }
	fail.Unless(slices.EqualFunc(x.Shape(), dims.Pick(result.Shape(), axes), stretches), "cannot broadcast %v along %v to %v", x.Type, axes, result.Type)
}

func checkTupleElement(op *ir.Op) {
	tuple, _ := op.Operand(0).Type.(ir.NamedType)
	items, index := tuple.Params(), op.Int("index")
	fail.Unless(index >= 0 && index < len(items) && items[index] == op.Result(0).Type, "finds no %v at index %d", op.Result(0).Type, index)
}

func requireMatch(what string, got, want []*ir.Value) {
	match := func(a, b *ir.Value) bool { return sameElement(a, b) && (b.Rank() < 0 || fits(a, b.Shape())) }
	if !slices.EqualFunc(got, want, match) {
		fail.Unless(false, "%s have types %v, not %v", what, ir.TypesOf(got), ir.TypesOf(want))
	}
}

func yielded(op *ir.Op, region int) []*ir.Value { return op.Region(region).Entry().Last().Operands() }

func requireScalarRegion(op *ir.Op, region, args, results int) {
	have := op.Region(region).Entry().Args()
	fail.Unless(len(have) == args && len(yielded(op, region)) == results, "region %d must take %d arguments and return %d values", region, args, results)
	fail.Unless(!slices.ContainsFunc(have, func(v *ir.Value) bool { return v.Rank() > 0 }), "region %d must take scalars", region)
}

func requirePredicate(op *ir.Op, region int) {
	results := yielded(op, region)
	fail.Unless(len(results) == 1 && results[0].DType() == tensor.Bool && results[0].Rank() <= 0, "region %d must return one tensor<i1>", region)
}

func checkReducer(op *ir.Op) {
	n, operands := len(op.Results()), len(op.Operands())
	if op.Is("stablehlo.scatter") {
		operands--
	}
	fail.Unless(n > 0 && operands == 2*n, "has %d operands for %d results", len(op.Operands()), n)
	requireScalarRegion(op, 0, 2*n, n)
	requireMatch("the region's results", yielded(op, 0), op.Body().Args()[:n])
	requireMatch("the region's results", yielded(op, 0), op.Body().Args()[n:])
}

func checkSort(op *ir.Op) {
	fail.Unless(len(op.Operands()) > 0, "has nothing to sort")
	rank, axis := op.Operand(0).Rank(), op.Int("dimension")
	fail.Unless(rank < 0 || -rank <= axis && axis < rank, "dimension %d is out of range for rank %d", axis, rank)
	requireMatch("the results", op.Results(), op.Operands())
	requireScalarRegion(op, 0, 2*len(op.Operands()), 1)
	requirePredicate(op, 0)
}

func checkMap(op *ir.Op) {
	fail.Unless(len(op.Operands()) > 0, "has no operands")
	requireScalarRegion(op, 0, len(op.Operands()), 1)
}

func checkBranches(op *ir.Op) {
	fail.Unless(len(op.Regions()) > 0 && op.Operand(0).Rank() <= 0, "requires a scalar operand and at least one branch")
	for i, branch := range op.Regions() {
		fail.Unless(len(branch.Entry().Args()) == 0, "branch %d must take no arguments", i)
		requireMatch("a branch's results", yielded(op, i), op.Results())
	}
}

func checkWhile(op *ir.Op) {
	requirePredicate(op, 0)
	requireMatch("the condition's arguments", op.Region(0).Entry().Args(), op.Operands())
	requireMatch("the body's arguments", op.Region(1).Entry().Args(), op.Operands())
	requireMatch("the body's results", yielded(op, 1), op.Operands())
	requireMatch("the results", op.Results(), op.Operands())
}

func checkScan(op *ir.Op) {
	n, args, results := ScanInputs(op), op.Body().Args(), yielded(op, 0)
	carried := len(op.Operands()) - n
	fail.Unless(n > 0, "has nothing to scan")
	fail.Unless(len(args) == len(op.Operands()) && len(results) == len(op.Results()) && len(results) >= carried,
		"requires a body with an argument for each operand, and a value for each result")
	requireMatch("the initial values", op.Operands()[n:], args[n:])
	requireMatch("the carried values", results[len(results)-carried:], args[n:])
	for _, v := range slices.Concat(op.Operands()[:n], op.Results()[:len(results)-carried]) {
		requireAxes("dimension", []int{op.Int("dimension")}, v.Rank())
	}
}
