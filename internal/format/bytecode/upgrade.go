package bytecode

import (
	"fmt"
	"slices"
	"strings"

	hlo "github.com/quern-ml/quern/internal/dialect/stablehlo"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// transparent is the name given to ops that only mark a value for sharding, and are left out.
const transparent = "builtin.unrealized_conversion_cast"

// currentName returns the op that a stored op in block b stands for.
func currentName(stored string, b *ir.Block) string {
	switch stored {
	case ir.ModuleOp:
		return stored
	case transparent, "sdy.mesh", "sdy.sharding_constraint", "sdy.reshard":
		return transparent
	case "vhlo.func_v1":
		return ir.FuncOp
	case "vhlo.call_v1":
		return "func.call"
	}
	name, versioned := strings.CutPrefix(stored, "vhlo.")
	if !versioned {
		fail.With("%s is not a VHLO op: write the module as a portable artifact, or as text", stored)
	}
	name = "stablehlo." + name[:max(strings.LastIndex(name, "_v"), 0)]
	if name == hlo.Return && b.Parent().Is(ir.FuncOp) {
		return ir.ReturnOp
	}
	if !ir.Lookup(name).Registered() {
		fail.With("%s is not supported", stored)
	}
	return name
}

const algorithmFields = "accumulation_type allow_imprecise_accumulation lhs_component_count lhs_precision_type " +
	"num_primitive_operations rhs_component_count rhs_precision_type"

// spelledOut gives the attributes that VHLO stores for one of StableHLO's.
func spelledOut(op, attr string) []string {
	switch {
	case attr == "channel_handle" && (op == "stablehlo.send" || op == "stablehlo.recv"):
		return []string{"channel_id", "channel_type"}
	case attr == "channel_handle":
		return []string{"channel_id"}
	case attr == "algorithm":
		return strings.Fields(algorithmFields)
	case attr == "dot_dimension_numbers":
		return hlo.DotFields
	case attr == "scatter_dimension_numbers":
		return append([]string{"index_vector_dim"}, hlo.ScatterFields...)
	case attr == "dimension_numbers" && strings.HasSuffix(op, "gather"):
		return append([]string{"index_vector_dim"}, hlo.GatherFields...)
	case attr == "dimension_numbers":
		return hlo.ConvFields
	}
	return []string{attr}
}

// absent lists the declared attributes that some versions of an op do not store.
var absent = map[string]string{
	"dot_general_v1": algorithmFields, "dynamic_conv_v2": "padding", "send_v1": "source_target_pairs", "recv_v1": "source_target_pairs",
	"gather_v1": "operand_batching_dims start_indices_batching_dims", "dynamic_gather_v1": "operand_batching_dims start_indices_batching_dims",
	"scatter_v1":    "input_batching_dims scatter_indices_batching_dims",
	"all_to_all_v1": "use_global_device_ids", "all_to_all_v2": "use_global_device_ids", "collective_broadcast_v1": "use_global_device_ids",
	"cross-replica-sum_v1": "channel_id use_global_device_ids", "func_v1": "no_inline", "call_v1": "arg_attrs res_attrs no_inline",
}

// propertyNames returns the attributes of a VHLO op in the order in which they are stored.
func propertyNames(stored, name string) []string {
	var names []string
	for _, attr := range ir.Lookup(name).Attrs {
		names = append(names, spelledOut(name, attr.Name)...)
	}
	lacks := strings.Fields(absent[strings.TrimPrefix(stored, "vhlo.")])
	slices.Sort(names)
	return slices.DeleteFunc(names, func(name string) bool { return slices.Contains(lacks, name) })
}

// upgrade turns a VHLO op's attributes into StableHLO's: records are put together, and default values left out.
func (r *reader) upgrade(def *ir.OpDef, attrs ir.Attrs) {
	for _, declared := range def.Attrs {
		name, parts := declared.Name, spelledOut(def.Name, declared.Name)
		if parts[0] != name {
			attrs[name] = r.assemble(name, parts, attrs)
		} else if attrs[name] != nil {
			attrs[name] = r.reform(name, attrs[name])
		}
		if declared.Optional && declared.Default == nil && isDefault(name, attrs[name]) {
			delete(attrs, name)
		}
	}
	delete(attrs, "sdy.sharding")
}

func (r *reader) ints(attr ir.Attr) []int {
	if n, ok := attr.(ir.IntAttr); ok {
		return []int{int(n.Value)}
	}
	dense, ok := attr.(ir.DenseAttr)
	if !ok {
		return nil
	}
	if count := dense.Type().Shape().Len(); count > hlo.MaxList {
		fail.With("an attribute has %d entries, and the limit is %d", count, hlo.MaxList)
	}
	r.spend(dense.Type().Shape().Len())
	return dense.Tensor().Ints()
}

func (r *reader) assemble(name string, parts []string, attrs ir.Attrs) ir.Attr {
	fields := map[string][]int{}
	var lists [][]int
	for _, part := range parts {
		fields[part] = r.ints(attrs[part])
		lists = append(lists, fields[part])
		delete(attrs, part)
	}
	first := func(part string) int { return append(fields[part], 0)[0] }
	switch {
	case name == "algorithm": // permission to be less precise, which is not taken
		return nil
	case name == "channel_handle":
		return ir.DialectAttr{Name: "stablehlo.channel_handle", Body: fmt.Sprintf("handle = %d, type = %d", first("channel_id"), first("channel_type"))}
	case name == "dot_dimension_numbers":
		return hlo.Dot{LHSBatch: lists[0], RHSBatch: lists[1], LHSContract: lists[2], RHSContract: lists[3]}.Attr()
	case parts[0] != "index_vector_dim":
		return hlo.ConvLayoutFrom(func(name string) []int { return fields[name] }).Attr()
	}
	x := hlo.Indexing{VectorAxis: first(parts[0]), Window: lists[1], Collapsed: lists[2], OperandBatch: lists[3], IndexBatch: lists[4], Map: lists[5]}
	if name == "scatter_dimension_numbers" {
		return x.ScatterAttr()
	}
	return x.GatherAttr()
}

func (r *reader) reform(name string, attr ir.Attr) ir.Attr {
	switch attr := attr.(type) {
	case ir.StringAttr:
		if name == "callee" || name == "decomposition" || name == "called_computations" {
			return ir.SymbolAttr(attr)
		}
	case ir.ArrayAttr:
		items := make(ir.ArrayAttr, len(attr))
		for i, item := range attr {
			items[i] = r.reform(name, item)
		}
		return items
	case ir.DenseAttr:
		if name == "value" {
			return attr
		}
		if values := r.ints(attr); attr.Type().Rank() == 1 && attr.Type().Elem() != ir.Index {
			return ir.DenseArrayAttr{Values: tensor.FromInts(attr.Stored().DType(), values...)}
		}
	}
	return attr
}

func isDefault(name string, attr ir.Attr) bool {
	neutral := 0
	if name == "api_version" || strings.Contains(name, "dilation") || name == "window_strides" {
		neutral = 1
	}
	switch attr := attr.(type) {
	case ir.BoolAttr:
		return !bool(attr)
	case ir.StringAttr:
		return attr == ""
	case ir.IntAttr:
		return attr.Value == int64(neutral)
	case ir.DictAttr:
		return len(attr) == 0
	case ir.DialectAttr:
		return attr == hlo.Enum("precision", "DEFAULT") || attr == hlo.Enum("comparison_type", "NOTYPE")
	case ir.ArrayAttr:
		return !slices.ContainsFunc(attr, func(item ir.Attr) bool { return strings.HasSuffix(name, "layouts") || !isDefault(name, item) })
	case ir.DenseArrayAttr, ir.DenseAttr:
		values := ir.IntsOf(attr)
		return len(values) == 0 || !strings.HasPrefix(name, "known_") && !slices.ContainsFunc(values, func(n int) bool { return n != neutral })
	}
	return attr == ir.UnitAttr{} && name != "use_global_device_ids"
}
