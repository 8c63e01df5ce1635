package gopackage

import (
	"sync"
	"text/template"
)

var templates = sync.OnceValue(func() *template.Template { return template.Must(template.New("").Parse(templateText)) })

// Users' text reaches the source only through %q.
const templateText = `
{{define "tensors"}}[]Tensor{ {{range .}}
	{Name: {{printf "%q" .Label}}, Shape: []int{ {{range .Shape}}{{.}}, {{end}} }{{if .Scale}}, Scale: {{.Scale}}, ZeroPoint: {{.ZeroPoint}}{{end}}},{{end}}
}{{end}}

{{define "parameters"}}{{range .}}{{.Variable}} []{{.Type}}, {{end}}{{end}}

{{define "variables"}}{{range .}}{{.Variable}}, {{end}}{{end}}

{{define "program"}}
		weights: {{.Weights}}, calls: {{.Calls}}, arena: {{.Arena}}, rearranged: {{.Rearranged}},
		batches: []batch{ {{range .Batches}}
			{ {{.}} },{{end}}
		},
{{- end}}

{{define "model"}}
// Package {{.Package}} runs one model. It is safe for concurrent use, and each run uses one thread.
package {{.Package}}

import (
	_ "embed"
	"sync"
	"unsafe"
)

// Inputs describes the arguments of Run, in order.
var Inputs = {{template "tensors" .Inputs}}

// Outputs describes the results of Run, in order.
var Outputs = {{template "tensors" .Outputs}}

// Run computes the model's outputs. Each slice holds a tensor's elements in row-major order.
func Run({{template "parameters" .Inputs}}) ({{template "parameters" .Outputs}} err error) { {{range .Outputs}}
	{{.Variable}} = make([]{{.Type}}, {{.Shape.Len}}){{end}}
	return {{template "variables" .Outputs}} RunInto({{template "variables" .Ports}})
}

// RunInto is like Run. It writes the outputs to slices that share no memory with the inputs, and allocates nothing.
func RunInto({{template "parameters" .Ports}}) error {
	return compiled.run({{range .Ports}}portOf({{.Variable}}), {{end}})
}

// InstructionSet returns the name of the kernels that run on this CPU.
func InstructionSet() string { return compiled.program().name }

var compiled = &model{
	inputs: {{len .Inputs}},
	names: []string{ {{range .Ports}}{{printf "%q" .Label}}, {{end}} },
	lengths: []int{ {{range .Ports}}{{.Shape.Len}}, {{end}} },
	programs: append(nativePrograms, &program{
		name: "go", usable: func() bool { return true },
		call: func(calls []uint64, bases []unsafe.Pointer) { interpret(bytecode(), calls, bases) },
		{{- template "program" .Portable}}
	}),
}

//go:embed quern_go.bin
var goData string

var bytecode = sync.OnceValue(func() []byte { return aligned({{.Portable.Text}}, len({{.Portable.Text}})) })
{{end}}

{{define "native"}}
package {{.Package}}

import (
	_ "embed"
	"unsafe"
)

//go:embed quern_{{.Architecture}}.bin
var {{.Architecture}}Data string

// kernels returns the address of the machine code.
func kernels() *byte

//go:noescape
func enter(code *byte, calls *uint64, bytes int, bases *unsafe.Pointer)

// callsAt returns the way to call the kernels at an offset. The garbage collector gets its turn in that function's prologue.
func callsAt(offset int) func([]uint64, []unsafe.Pointer) {
	code := (*byte)(unsafe.Add(unsafe.Pointer(kernels()), offset))
	return func(calls []uint64, bases []unsafe.Pointer) { enter(code, &calls[0], 8*len(calls), &bases[0]) }
}

var nativePrograms = []*program{ {{range .Programs}}
	{
		name: "{{.Name}}", usable: func() bool { return supports("{{.Name}}") }, call: callsAt({{.Offset}}),
		{{- template "program" .}}
	},{{end}}
}
{{end}}

{{define "other"}}
package {{.Package}}

var nativePrograms []*program
{{end}}
`
