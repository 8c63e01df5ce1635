package gopackage

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/engine"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/kernel/amd64"
	"github.com/quern-ml/quern/internal/kernel/arm64"
	"github.com/quern-ml/quern/internal/kernel/isa"
	"github.com/quern-ml/quern/internal/kernel/native"
	"github.com/quern-ml/quern/internal/kernel/portable"
	"github.com/quern-ml/quern/tensor"
)

// architecture says how one GOARCH's assembly files hold code.
type architecture struct {
	name    string
	targets []*isa.Target // best first
	// address returns the address of text<>, and word is the directive for wordBytes of code.
	address, word string
	wordBytes     int
}

var architectures = [...]architecture{
	{"amd64", []*isa.Target{amd64.Zen, amd64.AVX512, amd64.AVX2}, "LEAQ text<>(SB), AX\n\tMOVQ AX, ret+0(FP)", "QUAD", 8},
	{"arm64", []*isa.Target{arm64.DotProduct, arm64.NEON}, "MOVD $text<>(SB), R0\n\tMOVD R0, ret+0(FP)", "WORD", 4},
}

// CPUs returns the names that Options.CPUs takes.
func CPUs() []string {
	var names []string
	for _, a := range architectures {
		for _, target := range a.targets {
			names = append(names, target.Name)
		}
	}
	return append(names, portable.Go.Name)
}

// program is a listing as the templates need it. Weights, Calls, Text and each batch are Go expressions.
type program struct {
	Name, Weights, Calls, Text string
	Batches                    []string
	Arena, Offset              int
	Rearranged                 bool
}

// blob is a file that programs share equal parts of.
type blob struct {
	variable string
	data     []byte
	parts    [][2]int
}

// add returns where some bytes start.
func (b *blob) add(data []byte) int {
	for _, part := range b.parts {
		if bytes.Equal(b.data[part[0]:part[1]], data) {
			return part[0]
		}
	}
	b.parts, b.data = append(b.parts, [2]int{len(b.data), len(b.data) + len(data)}), append(b.data, data...)
	return len(b.data) - len(data)
}

func (b *blob) slice(data []byte) string {
	start := b.add(data)
	return fmt.Sprintf("%s[%d:%d]", b.variable, start, start+len(data))
}

func (g *generator) program(target *isa.Target, data *blob) (program, []byte, error) {
	l, err := engine.List(g.inputs, g.outputs, target)
	if err != nil {
		return program{}, nil, err
	}
	p := program{Name: target.Name, Weights: data.slice(l.Weights), Arena: l.Arena, Rearranged: l.Rearranged}
	var calls []byte
	var refused []error
	for _, b := range l.Batches {
		words, batch := []uint64(b.Calls), fmt.Sprint("words: ", len(b.Calls))
		if b.Op != nil {
			function, err := functionFor(b.Op)
			words, batch, refused = b.Operands, fmt.Sprint("words: ", len(b.Operands), ", function: ", function), append(refused, err)
		}
		for _, word := range words {
			calls = binary.LittleEndian.AppendUint64(calls, word)
		}
		p.Batches = append(p.Batches, batch)
	}
	p.Calls = data.slice(calls)
	return p, l.Text, errors.Join(refused...)
}

// functionFor returns the Go expression for one of the few ops that a package does without a kernel.
func functionFor(op *ir.Op) (string, error) {
	isIndex := func(v *ir.Value) bool { return v.DType() == tensor.Int32 || v.DType() == tensor.Int64 }
	x, result := op.Operand(0), op.Result(0)
	switch {
	case op.Is(core.Convert) && isIndex(x) && isIndex(result):
		return fmt.Sprintf("resize[%v, %v](%d)", x.DType(), result.DType(), x.Shape().Len()), nil
	case op.Is(core.Gather) && op.Int("batch") == 0 && isIndex(op.Operand(1)):
		shape, axis, indices := x.Shape(), op.Int("axis"), op.Operand(1)
		return fmt.Sprintf("gather[%v](%q, %d, %d, %d, %d)", indices.DType(), op.Loc.Name,
			shape[:axis].Len(), shape[axis], shape[axis+1:].Len()*x.DType().Size(), indices.Shape().Len()), nil
	}
	return "", op.Errorf("on %v has no kernel, so the model cannot be compiled ahead of time; load it with package quern", x.DType())
}

func (g *generator) addPortable() error {
	data := &blob{variable: "goData"}
	p, text, err := g.program(portable.Go, data)
	if err != nil {
		return err
	}
	p.Text = data.slice(text)
	g.Portable, g.files["quern_go.bin"] = p, data.data
	return errors.Join(g.addTemplate("model.go", "", "model", g), g.addTemplate("other.go", "purego || !(amd64 || arm64)", "other", g))
}

func (g *generator) addNative() error {
	for _, a := range architectures {
		data, text := &blob{variable: a.name + "Data"}, &blob{}
		file := struct {
			Package, Architecture string
			Programs              []program
		}{Package: g.Package, Architecture: a.name}
		for _, target := range a.targets {
			if g.CPUs != nil && !slices.Contains(g.CPUs, target.Name) {
				continue
			}
			p, code, err := g.program(target, data)
			if err != nil {
				return err
			}
			p.Offset = text.add(code)
			file.Programs = append(file.Programs, p)
		}
		g.files["quern_"+a.name+".bin"] = data.data
		entry, err := native.Entry.ReadFile("enter_" + a.name + ".s")
		if err = errors.Join(err,
			g.addTemplate("kernels_"+a.name+".go", "!purego", "native", file),
			g.addSource("kernels_"+a.name+".s", "!purego", a.assembly(entry, text.data)),
		); err != nil {
			return err
		}
	}
	return nil
}

func (a architecture) assembly(entry, text []byte) []byte {
	const wordsPerLine = 8
	source := fmt.Appendf(entry, "\n// func kernels() *byte\nTEXT ·kernels(SB), NOSPLIT, $0-8\n\t%s\n\tRET\n", a.address)
	source = append(source, "\nTEXT text<>(SB), NOSPLIT|NOFRAME, $0\n\tPCALIGN $64\n"...)
	for line := range slices.Chunk(text, wordsPerLine*a.wordBytes) {
		source = append(source, '\t')
		for word := range slices.Chunk(line, a.wordBytes) {
			slices.Reverse(word)
			source = fmt.Appendf(source, "%s $0x%x; ", a.word, word)
		}
		source = append(source[:len(source)-2], '\n')
	}
	return append(source, "\tRET\n"...)
}
