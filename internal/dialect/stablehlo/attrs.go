package stablehlo

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/ir"
)

// Enum returns #stablehlo<kind value>.
func Enum(kind, value string) ir.DialectAttr {
	return ir.DialectAttr{Name: "stablehlo", Body: kind + " " + value}
}

// EnumOf returns the value of an enum attribute, or "".
func EnumOf(op *ir.Op, name string) string { return enumValue(op.Attr(name)) }

func enumValue(attr ir.Attr) string {
	enum, _ := attr.(ir.DialectAttr)
	body := strings.TrimSpace(enum.Body)
	return body[strings.LastIndexAny(body, " \t\n")+1:]
}

// fields reads a body of the form "a = [1, 2], b = 3".
func fields(attr ir.Attr) map[string][]int {
	record, _ := attr.(ir.DialectAttr)
	lists, name := map[string][]int{}, ""
	for word := range strings.FieldsFuncSeq(record.Body, func(r rune) bool { return r <= ' ' || strings.ContainsRune("=[],", r) }) {
		if n, err := strconv.Atoi(word); err == nil {
			lists[name] = append(lists[name], n)
		} else {
			name = word
		}
	}
	return lists
}

// record is the inverse of fields. It leaves out empty lists.
func record(name string, names []string, lists [][]int, extra ...string) ir.DialectAttr {
	var parts []string
	for i, list := range lists {
		if len(list) > 0 {
			parts = append(parts, names[i]+" = "+formatList(list))
		}
	}
	return ir.DialectAttr{Name: name, Body: strings.Join(append(parts, extra...), ", ")}
}

func formatList(list []int) string { return strings.ReplaceAll(fmt.Sprint(list), " ", ", ") }

// Dot holds the dimension numbers of dot_general.
type Dot struct{ LHSBatch, RHSBatch, LHSContract, RHSContract []int }

// DotFields names Dot's fields, in order.
var DotFields = []string{"lhs_batching_dimensions", "rhs_batching_dimensions", "lhs_contracting_dimensions", "rhs_contracting_dimensions"}

// DotOf returns the dimension numbers of a dot_general op.
func DotOf(op *ir.Op) Dot { return dotFrom(op.Attr("dot_dimension_numbers")) }

func dotFrom(attr ir.Attr) Dot {
	f := fields(attr)
	return Dot{f[DotFields[0]], f[DotFields[1]], f[DotFields[2]], f[DotFields[3]]}
}

// RaggedDotOf returns the dimension numbers of chlo.ragged_dot: a product's, the left operand's ragged axes and the right one's group axes.
func RaggedDotOf(op *ir.Op) (d Dot, ragged, group []int) {
	attr := op.Attr("ragged_dot_dimension_numbers")
	f := fields(attr)
	return dotFrom(attr), f["lhs_ragged_dimensions"], f["rhs_group_dimensions"]
}

// Attr returns #stablehlo.dot<…>.
func (d Dot) Attr() ir.DialectAttr {
	return record("stablehlo.dot", DotFields, [][]int{d.LHSBatch, d.RHSBatch, d.LHSContract, d.RHSContract})
}

// Indexing holds the dimension numbers of gather and scatter, which differ only in their names.
type Indexing struct {
	Window       []int // the axes of the result or update that run along a window
	Collapsed    []int // the operand's axes along which the window has one entry and no axis
	OperandBatch []int
	IndexBatch   []int
	Map          []int // the operand axis for each entry of an index vector
	VectorAxis   int
}

// The names of Indexing's lists, in order.
var (
	GatherFields  = []string{"offset_dims", "collapsed_slice_dims", "operand_batching_dims", "start_indices_batching_dims", "start_index_map"}
	ScatterFields = []string{"update_window_dims", "inserted_window_dims", "input_batching_dims", "scatter_indices_batching_dims", "scatter_dims_to_operand_dims"}
)

// IndexingOf returns the dimension numbers of a gather or scatter op.
func IndexingOf(op *ir.Op) Indexing {
	attr, names := op.Attr("dimension_numbers"), GatherFields
	if op.Is("stablehlo.scatter") {
		attr, names = op.Attr("scatter_dimension_numbers"), ScatterFields
	}
	f := fields(attr)
	return Indexing{f[names[0]], f[names[1]], f[names[2]], f[names[3]], f[names[4]], append(f["index_vector_dim"], 0)[0]}
}

// GatherAttr returns #stablehlo.gather<…>.
func (x Indexing) GatherAttr() ir.DialectAttr { return x.attr("stablehlo.gather", GatherFields) }

// ScatterAttr returns #stablehlo.scatter<…>.
func (x Indexing) ScatterAttr() ir.DialectAttr { return x.attr("stablehlo.scatter", ScatterFields) }

func (x Indexing) attr(name string, names []string) ir.DialectAttr {
	lists := [][]int{x.Window, x.Collapsed, x.OperandBatch, x.IndexBatch, x.Map}
	if x.VectorAxis == 0 {
		return record(name, names, lists)
	}
	return record(name, names, lists, "index_vector_dim = "+strconv.Itoa(x.VectorAxis))
}

// ConvLayout holds the dimension numbers of a convolution. Input and Output list their axes in the order
// batch, spatial…, feature; Kernel in the order output feature, spatial…, input feature.
type ConvLayout struct{ Input, Kernel, Output []int }

// ConvLayoutOf returns the dimension numbers of a convolution.
func ConvLayoutOf(op *ir.Op) (ConvLayout, error) {
	attr, _ := op.Attr("dimension_numbers").(ir.DialectAttr)
	return parseConvLayout(attr)
}

// ConvLayoutFrom builds a layout from the fields of the long form, such as "input_batch_dimension".
func ConvLayoutFrom(field func(name string) []int) ConvLayout {
	axes := func(names []string) []int { return slices.Concat(field(names[0]), field(names[1]), field(names[2])) }
	return ConvLayout{axes(ConvFields), axes(ConvFields[3:]), axes(ConvFields[6:])}
}

// ConvFields names the fields of the long form, in the order of ConvLayout's axes.
var ConvFields = []string{
	"input_batch_dimension", "input_spatial_dimensions", "input_feature_dimension",
	"kernel_output_feature_dimension", "kernel_spatial_dimensions", "kernel_input_feature_dimension",
	"output_batch_dimension", "output_spatial_dimensions", "output_feature_dimension",
}

// LongAttr returns the long form.
func (l ConvLayout) LongAttr() ir.DialectAttr {
	var lists [][]int
	for _, axes := range [][]int{l.Input, l.Kernel, l.Output} {
		lists = append(lists, axes[:1], axes[1:len(axes)-1], axes[len(axes)-1:])
	}
	return record("stablehlo.conv", ConvFields, lists)
}

func parseConvLayout(attr ir.DialectAttr) (ConvLayout, error) {
	var layout ConvLayout
	if groups := strings.Split(attr.Body, "]"); strings.Contains(attr.Body, "=") {
		f := fields(attr)
		layout = ConvLayoutFrom(func(name string) []int { return f[name] })
	} else if len(groups) == 4 {
		layout = ConvLayout{labelledAxes(groups[0], "b", "f"), labelledAxes(groups[1], "o", "i"), labelledAxes(groups[2], "b", "f")}
	}
	if rank := len(layout.Input); rank < 2 || !dims.IsPermutation(layout.Input, rank) || !dims.IsPermutation(layout.Kernel, rank) || !dims.IsPermutation(layout.Output, rank) {
		return layout, fmt.Errorf("has malformed dimension numbers %q", attr.Body)
	}
	return layout, nil
}

func labelledAxes(group, first, last string) []int {
	_, group, _ = strings.Cut(group, "[")
	labels := strings.Fields(strings.ReplaceAll(group, ",", " "))
	axes := make([]int, len(labels))
	for i := range axes {
		axes[i] = slices.Index(labels, axisLabel(i, len(axes), first, last))
	}
	return axes
}

func axisLabel(i, rank int, first, last string) string {
	switch i {
	case 0:
		return first
	case rank - 1:
		return last
	}
	return strconv.Itoa(i - 1)
}

// Attr returns #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>.
func (l ConvLayout) Attr() ir.DialectAttr {
	group := func(axes []int, first, last string) string {
		labels := make([]string, len(axes))
		for axis := range labels {
			labels[axis] = axisLabel(slices.Index(axes, axis), len(axes), first, last)
		}
		return "[" + strings.Join(labels, ", ") + "]"
	}
	return ir.DialectAttr{Name: "stablehlo.conv", Body: group(l.Input, "b", "f") + "x" + group(l.Kernel, "o", "i") + "->" + group(l.Output, "b", "f")}
}
