// Package tf declares TensorFlow's ops, the tf_type types and attributes, and the tf_saved_model dialect.
package tf

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/quern-ml/quern/internal/ir"
)

// row declares ops that differ only in name.
type row struct {
	names  string
	traits ir.Trait
	// signature is "operands > results", with one Port each: "T", "bool", "N*T", "Tin...", "indices:index_type=int32".
	signature string
	// attrs lists the inherent attributes: "required", "optional?" or "name=default".
	attrs string
}

const (
	effect      ir.Trait = 0
	pure                 = ir.Pure
	elementwise          = pure | ir.Elementwise
	commutative          = elementwise | ir.Commutative
)

const anyValues = "Tin... > Tout..."

var controlOps = []row{
	{"Const", pure | ir.Constant, "> dtype", "value"},
	{"LegacyCall", effect, anyValues, "_disable_call_shape_inference=false arg_attrs? f res_attrs?"},
	{"If", effect, "Tcond Tin... > Tout...", "else_branch is_stateless=false then_branch"},
	{"Case", effect, "int32 Tin... > Tout...", "branches is_stateless=false"},
	{"While", effect, "T... > T...", "body cond is_stateless=false parallel_iterations=10 shape_invariant?"},
	{"Yield", pure | ir.Terminator, "T... >", ""},
}

var signatures = map[string]string{}

func init() {
	for _, r := range slices.Concat(controlOps, mathOps, arrayOps, nnOps, stateOps, dataOps, deviceOps) {
		operands, results, _ := strings.Cut(r.signature, ">")
		def := ir.OpDef{Operands: arity(operands), Results: resultNames(results), Attrs: ir.DeclareAttrs(r.attrs, literal), Traits: r.traits}
		if r.traits&ir.Constant != 0 {
			def.ResultName = func(*ir.Op) string { return "cst" }
		}
		for name := range strings.FieldsSeq(r.names) {
			def.Name = "tf." + name
			signatures[def.Name] = r.signature
			ir.Register(def)
		}
	}
	ir.Register(
		regionOp("tf.IfRegion", "cond", 2, "_else_func_name? _then_func_name? is_stateless=false"),
		regionOp("tf.WhileRegion", "inputs...", 2, "is_stateless=false parallel_iterations=10 shape_invariant?"),
		regionOp("tf.CaseRegion", "index", -1, "is_stateless=false"),
	)
}

func regionOp(name, operands string, regions int, attrs string) ir.OpDef {
	return ir.OpDef{Name: name, Operands: operands, Results: "results...", Regions: regions, Attrs: ir.DeclareAttrs(attrs, literal), Traits: ir.Transparent}
}

// arity turns one side of a signature into the form of ir.OpDef, with all the lists as one.
func arity(ports string) string {
	count, lists := len(strings.Fields(ports)), strings.Count(ports, "*")+strings.Count(ports, "...")
	return strings.TrimSpace(strings.Repeat("_ ", count-lists) + strings.Repeat("rest...", min(lists, 1)))
}

// resultNames is like arity, and keeps the names that several outputs go by in text.
func resultNames(ports string) string {
	if !strings.Contains(ports, ":") || strings.ContainsAny(ports, "*.") {
		return arity(ports)
	}
	var names []string
	for _, port := range parsePorts(ports) {
		names = append(names, cmp.Or(port.Name, "_"))
	}
	return strings.Join(names, " ")
}

var escapes = strings.NewReplacer(`\t`, "\t", `\n`, "\n", "'", "")

func literal(text string) ir.Attr {
	switch text[0] {
	case 't', 'f':
		return ir.BoolAttr(text == "true")
	case '\'':
		return ir.StringAttr(escapes.Replace(text))
	case '[':
		list := ir.ArrayAttr{}
		for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune("[,]", r) }) {
			list = append(list, literal(item))
		}
		return list
	}
	if n, err := strconv.Atoi(text); err == nil {
		return ir.I64Attr(n)
	}
	x, err := strconv.ParseFloat(text, 32)
	if err != nil {
		panic("tf: bad default " + text)
	}
	return ir.F32Attr(x)
}

// Port is one input or output of a node in TensorFlow's own graphs, where attributes carry the types.
type Port struct {
	// Name is set for the outputs of an op that has several.
	Name string
	// Type names the attribute that holds the element type, or is itself the name of a type.
	Type string
	// Default is the type's name when the attribute is absent.
	Default string
	// Count, if set, names the attribute that says how many tensors the port has.
	Count string
	// List says that the attribute holds one type for each tensor.
	List bool
}

// Ports returns a declared op's inputs and outputs.
func Ports(name string) (inputs, outputs []Port, ok bool) {
	operands, results, ok := strings.Cut(signatures[name], ">")
	return parsePorts(operands), parsePorts(results), ok
}

func parsePorts(list string) []Port {
	var ports []Port
	for text := range strings.FieldsSeq(list) {
		var p Port
		if name, rest, ok := strings.Cut(text, ":"); ok {
			p.Name, text = name, rest
		}
		if count, rest, ok := strings.Cut(text, "*"); ok {
			p.Count, text = count, rest
		}
		text, p.Default, _ = strings.Cut(text, "=")
		p.Type, p.List = strings.CutSuffix(text, "...")
		ports = append(ports, p)
	}
	return ports
}
