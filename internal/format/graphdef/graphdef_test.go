package graphdef

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/ir"

	_ "github.com/quern-ml/quern/internal/dialect/std"
)

func imported(text string, entry Entry, verbatim bool) (*ir.Op, error) {
	graph, err := Parse([]byte(text))
	if err != nil {
		return nil, err
	}
	return Import(graph, entry, verbatim)
}

func TestConstants(t *testing.T) {
	const three = "tensor_shape { dim { size: 3 } }"
	for text, want := range map[string]string{
		"DT_FLOAT " + three:                                  "dense<0.000000e+00> : tensor<3xf32>",
		"DT_INT8 " + three + " int_val: [-1, 2]":             "dense<[-1, 2, 2]> : tensor<3xi8>",
		"DT_HALF " + three + " half_val: 15360":              "dense<1.000000e+00> : tensor<3xf16>",
		"DT_UINT8 " + three + ` tensor_content: "\001\377a"`: "dense<[1, 255, 97]> : tensor<3xui8>",
		"DT_STRING " + three + ` string_val: ["a", "b"]`:     `dense<["a", "b", "b"]> : tensor<3x!tf_type.string>`,
		"DT_COMPLEX64 scomplex_val: [1, 2]":                  "dense<(1.000000e+00,2.000000e+00)> : tensor<complex<f32>>",
	} {
		text = fmt.Sprintf(`node { name: "c" op: "Const" attr { key: "dtype" value { type: %s } } attr { key: "value" value { tensor { dtype: %s } } } }`, strings.Fields(text)[0], text)
		module, err := imported(text, Entry{Outputs: []string{"c"}}, false)
		if err != nil || !strings.Contains(module.String(), want) {
			t.Errorf("%s gave %v, %v", text, module, err)
		}
	}
}

func TestFaults(t *testing.T) {
	const float = `attr { key: "T" value { type: DT_FLOAT } }`
	for text, want := range map[string]string{
		`node { name: "y" op: "Neg" input: "y" ` + float + `}`: `"y" depends on itself`,
		`node { name: "y" op: "Neg" input: "x" ` + float + `}`: `no node named "x"`,
		`node { name: "y" } node { name: "y" }`:                `two nodes are named "y"`,
		`node { name: "y" op: "VariableV2" }`:                  "freeze the graph",
		`node { name: "y" op: "Neg" }`:                         "lacks the attribute T",
		`node { name: "y" op: "Neg"`:                           "unexpected EOF",
	} {
		if _, err := imported(text, Entry{Outputs: []string{"y"}}, false); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v", text, err)
		}
	}
}

func TestExportComesBack(t *testing.T) {
	module, err := ir.Parse("test", []byte(`
	func.func @main(%x: tensor<4xf32>) -> tensor<*xi32> attributes {tf.entry_function = {inputs = "x", outputs = "y"}} {
	  %y = "tf.PartitionedCall"(%x) {f = @best} : (tensor<4xf32>) -> tensor<*xi32> loc("call")
	  return %y : tensor<*xi32>
	}
	func.func private @best(%x: tensor<*xf32>) -> tensor<*xi32> {
	  %k = "tf.Const"() {value = dense<2> : tensor<i32>} : () -> tensor<i32>
	  %top:2 = "tf.TopKV2"(%x, %k) {sorted = false} : (tensor<*xf32>, tensor<i32>) -> (tensor<*xf32>, tensor<*xi32>) loc("top")
	  return %top#1 : tensor<*xi32>
	}`))
	if err != nil {
		t.Fatal(err)
	}
	data, err := Export(module, ExportOptions{})
	if err == nil {
		data, err = ToText(data)
	}
	if err == nil {
		module, err = imported(string(data), Entry{}, false)
	}
	if err != nil {
		t.Fatal(err)
	}
	main := module.Resolve("main")
	got := []string{tf.TensorNames(main, "inputs")[0], tf.TensorNames(main, "outputs")[0], fmt.Sprint(main.Signature())}
	if diff := cmp.Diff([]string{"x", "y", "(tensor<4xf32>) -> tensor<*xi32>"}, got); diff != "" {
		t.Error(diff)
	}
	if !strings.Contains(string(data), `value: "top:indices:0"`) || !strings.Contains(module.String(), "sorted = false") {
		t.Errorf("%s\n%v", data, module)
	}
}

func TestTheLastOpFromANodeKeepsItsName(t *testing.T) {
	module, err := ir.Parse("", []byte(`module attributes {tf.with_node_names} { func.func @main() {
	  %0 = "tf.Const"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32> loc("step")
	  %1 = "tf.Neg"(%0) : (tensor<f32>) -> tensor<f32> loc("step")
	  return } }`))
	if err == nil { // the names must survive as text without any option
		module, err = ir.Parse("", []byte(module.String()))
	}
	if err != nil {
		t.Fatal(err)
	}
	data, err := Export(module, ExportOptions{})
	if err != nil {
		t.Fatal(err)
	}
	if nodes := Decode(data).Nodes; nodes[0].Name != "step/tf.Const" || nodes[1].Name != "step" {
		t.Errorf("the nodes are %s and %s", nodes[0].Name, nodes[1].Name)
	}
}
