package ir_test

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	_ "github.com/quern-ml/quern/internal/dialect/std"
	_ "github.com/quern-ml/quern/internal/dialect/tfdevice"
	_ "github.com/quern-ml/quern/internal/dialect/tfexecutor"
	_ "github.com/quern-ml/quern/internal/dialect/tfrt"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

func read(text string) (*ir.Op, error) {
	module, err := ir.Parse("in.mlir", []byte(text))
	if err != nil {
		return nil, err
	}
	return module, ir.Verify(module)
}

func mustRead(t testing.TB, text string) *ir.Op {
	t.Helper()
	module, err := read(text)
	if err != nil {
		t.Fatal(err)
	}
	return module
}

func printed(module *ir.Op, options ir.PrintOptions) string {
	var out bytes.Buffer
	_ = ir.Print(&out, module, options)
	return out.String()
}

func file(t testing.TB, path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

var canonicalFiles = []string{"testdata/forms.mlir", "testdata/executor.mlir"}

func TestCanonicalTextPrintsAsItIs(t *testing.T) {
	for _, path := range canonicalFiles {
		want := file(t, path)
		module := mustRead(t, want)
		for name, copied := range map[string]*ir.Op{
			"parsed":  module,
			"cloned":  module.Clone(ir.Mapping{}),
			"windows": mustRead(t, "\ufeff"+strings.ReplaceAll(want, "\n", "\r\n")),
			"generic": mustRead(t, printed(module, ir.PrintOptions{Generic: true, Locations: true})),
		} {
			if diff := cmp.Diff(want, printed(copied, ir.PrintOptions{})); diff != "" {
				t.Errorf("%s, %s:\n%s", path, name, diff)
			}
		}
	}
}

func TestOtherSpellings(t *testing.T) {
	for text, want := range map[string]string{
		`!t = tensor<2xf32>  #a = [1]  "d.op"() {a = #a, t = !t} : () -> ()`:              `{a = [1], t = tensor<2xf32>}`,
		`"d.op"() {z = 0x10, a = 255 : i8, b = 1 : i1} : () -> ()`:                        `{a = -1 : i8, b = true, z = 16 : i64}`,
		`"d.op"() {a = dense<"0x01000200"> : tensor<2xi16>} : () -> ()`:                   `dense<[1, 2]>`,
		`"d.op"() {a = dense<"0x05"> : tensor<3xi1>} : () -> ()`:                          `dense<[true, false, true]>`,
		"\"d.op\"() {a = dense<[3, // a > b\n 3]> : tensor<2 x i8>} : () -> ()":           `dense<3> : tensor<2xi8>`,
		"\"d.op\"() {a = #d.dims<\n a = [ 1 ],\n b = 2\n>} : () -> ()":                    `#d.dims<a = [1], b = 2>`,
		`"d.op"() : () -> () loc(#l)  #l = loc(fused["Add:", callsite("x" at "y"), "z"])`: `loc("x;z")`,
		`"d.op"() : () -> () loc("model.py":3:4 to :9)`:                                   `loc("model.py":3:4)`,
		`"d.op"() {a = dense_resource<w> : tensor<2xi8>} : () -> ()
		 {-# dialect_resources: { builtin: { w: "0x010000000102" } } #-}`: `dense<[1, 2]>`,
	} {
		if got := printed(mustRead(t, text), ir.PrintOptions{Locations: true, LocalScope: true}); !strings.Contains(got, want) {
			t.Errorf("%s\nprints as %swhich lacks %s", text, got, want)
		}
	}
}

func TestFaults(t *testing.T) {
	doubling := "#a0 = [1]\n"
	for i := range 40 {
		doubling += fmt.Sprintf("#a%d = [#a%d, #a%[2]d]\n", i+1, i)
	}
	const value = `%0 = "d.op"() : () -> i32` + "\n"
	for _, c := range []struct{ text, want string }{
		{`"d.op"(%x) : (i32) -> ()`, "in.mlir:1:8: use of undeclared SSA value name %x"},
		{value + value, "in.mlir:2:1: redefinition of SSA value '%0'"},
		{value + `"d.op"(%0) : (f32) -> ()`, "in.mlir:2:8: use of value '%0' expects different type"},
		{value + `"d.op"(%0#1) : (i32) -> ()`, "invalid result number"},
		{value + `func.func @f() -> i32 { return %0 : i32 }`, "undeclared SSA value"},
		{`%0:2 = "d.op"() : () -> i32`, "defines 1 results but was provided 2"},
		{`d.op`, "custom op 'd.op' is unknown"},
		{`"d.op"() {a = "x} : () -> ()`, "in string literal"},
		{`"d.op"() {a, a} : () -> ()`, "duplicate key 'a'"},
		{`"d.op"() {a = 256 : i8} : () -> ()`, "out of range"},
		{`"d.op"() {a = dense<[1, 2]> : tensor<3xi8>} : () -> ()`, "does not match type"},
		{`"d.op"() {a = dense<[1]> : tensor<9999999999xi8>} : () -> ()`, "does not match type"},
		{`"d.op"() {a = dense<1> : tensor<9999999x9999999xi8>} : () -> ()`, "more than the limit"},
		{`"d.op"() {a = dense<"0x00"> : tensor<2xf32>} : () -> ()`, "hex data size is invalid"},
		{`"d.op"() {a = ` + strings.Repeat("[", 100_000), "nesting is deeper than the limit of 500"},
		{strings.Repeat(`"d.op"() ({`, 100_000), "nesting is deeper"},
		{`!t = ` + strings.Repeat("tuple<", 100_000), "nesting is deeper"},
		{doubling, "expands past the limit"},
		{"func.func @f() {\n \"d.op\"(%0) : (i32) -> ()\n" + value + "return }", "in.mlir:2:2: operand #0 does not dominate this use"},
		{`func.func @f() { "d.if"()[^a, ^b] : () -> () ^a: ` + value + `"d.go"()[^b] : () -> () ^b: "d.op"(%0) : (i32) -> () }`, "does not dominate"},
		{`func.func @f() { "d.go"()[^nowhere] : () -> () }`, "undefined block"},
		{`func.func @f() { %0 = arith.constant 1 }`, "block with no terminator"},
		{`func.func @f() -> i32 { return }`, "enclosing function (@f) returns 1"},
		{`func.func @f() { call @g() : () -> () return }`, "'g' does not reference a valid function"},
		{`func.func private @f() func.func private @f()`, "redefinition of symbol named 'f'"},
		{`%0 = "arith.constant"() : () -> i32`, "'arith.constant' op requires attribute 'value'"},
		{value + `%1 = "arith.addi"(%0) : (i32) -> i32`, "expected 2 operands, but found 1"},
		{`func.func @f() { tf_executor.graph { "tf.NoOp"() : () -> () } return }`, "unallowed inside a tf_executor.graph"},
	} {
		if _, err := read(c.text); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.80s\ngot %v, want %s", c.text, err, c.want)
		}
	}
}

func TestConstantsSurviveText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		dtype := tensor.DType(rapid.IntRange(int(tensor.Bool), int(tensor.Float64)).Draw(t, "dtype"))
		values := tensor.New(dtype, rapid.SampledFrom([]int{1, 7, 101}).Draw(t, "count"))
		for i := range values.Len() {
			if bits := rapid.Uint64().Draw(t, "bits"); dtype.IsFloat() && bits%2 == 0 {
				values.SetFloat(i, rapid.Float64().Draw(t, "value"))
			} else {
				values.SetBits(i, bits*0x9E3779B97F4A7C15)
			}
		}
		var back ir.Attr
		text := ir.AttrString(ir.Dense(values))
		if err := ir.ParseText(text, func(p *ir.Parser) { back = p.Attr() }); err != nil {
			t.Fatal(err)
		}
		if !ir.EqualAttr(back, ir.Dense(values)) || ir.HashAttr(back) != ir.HashAttr(ir.Dense(values)) {
			t.Fatalf("%s reads back as %s", text, ir.AttrString(back))
		}
	})
}

// The spellings are those of mlir-opt 22.
func TestFloatSpelling(t *testing.T) {
	for want, value := range map[string]float64{
		"1.000000e-01 : f32": 0.1, "0.699999988 : f32": 0.7, "9.99999974E-6 : f32": 1e-5, "3.40282347E+38 : f32": math.MaxFloat32,
		"-0.000000e+00 : f32": math.Copysign(0, -1), "0x7F800000 : f32": math.Inf(1), "0.00392156886 : f32": 1.0 / 255, "1.401300e-45 : f32": 1e-45,
	} {
		if got := ir.AttrString(ir.F32Attr(value)); got != want {
			t.Errorf("%g prints as %s, not %s", value, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, path := range canonicalFiles {
		f.Add(file(f, path))
		for line := range strings.Lines(file(f, path)) {
			f.Add(line)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		module, err := read(text)
		if err != nil {
			return
		}
		for _, options := range []ir.PrintOptions{{}, {Generic: true}} {
			once := printed(module, options)
			again, err := read(once)
			if err != nil {
				t.Fatalf("%s%v", once, err)
			}
			if diff := cmp.Diff(once, printed(again, options)); diff != "" {
				t.Fatal(diff)
			}
		}
	})
}

// BenchmarkRoundTrip parses, verifies and prints 200,000 ops.
func BenchmarkRoundTrip(b *testing.B) {
	const funcs, ops, t = 20, 10_000, "tensor<4x16xf32>"
	var text strings.Builder
	for f := range funcs {
		fmt.Fprintf(&text, "func.func @f%d(%%0: %s) -> %[2]s {\n", f, t)
		for i := range ops {
			fmt.Fprintf(&text, "  %%%d = \"demo.add\"(%%%d, %%%d) {n = %[1]d} : (%[4]s, %[4]s) -> %[4]s\n", i+1, i, i/2, t)
		}
		fmt.Fprintf(&text, "  return %%%d : %s\n}\n", ops, t)
	}
	b.SetBytes(int64(text.Len()))
	b.ReportAllocs()
	for b.Loop() {
		if err := ir.Print(io.Discard, mustRead(b, text.String()), ir.PrintOptions{}); err != nil {
			b.Fatal(err)
		}
	}
}
