package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/quern-ml/quern"
	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/format/bytecode"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/stablehlo"
	lowertf "github.com/quern-ml/quern/internal/lower/tf"
	lowertfl "github.com/quern-ml/quern/internal/lower/tfl"
	"github.com/quern-ml/quern/internal/mapfile"
	"github.com/quern-ml/quern/internal/runner"
	"github.com/quern-ml/quern/tensor"
)

// mlirRules holds the meanings of the dialects that an .mlir file may use.
var mlirRules = []lower.Rules{lowertfl.Rules, lowertf.Rules, stablehlo.Rules}

// mlirFunction is a function from an .mlir file.
type mlirFunction struct {
	runner          *runner.Runner
	inputs, outputs []quern.TensorInfo
}

// isProgram reports whether a file is MLIR text, by its name, or a StableHLO artifact, by its content.
func isProgram(path string) bool {
	if strings.EqualFold(filepath.Ext(path), ".mlir") {
		return true
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() { // a pipe can be read only once
		return false
	}
	file, err := mapfile.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return bytecode.Is(file.Data)
}

func openFunction(path string, f *modelFlags) (runnable, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	module, err := bytecode.ReadAny(path, text)
	if err != nil {
		return nil, err
	}
	name := cmp.Or(f.signature, "main")
	fn := module.Resolve(name)
	if public := slices.DeleteFunc(ir.Funcs(module), func(fn *ir.Op) bool { return !fn.Public() }); fn == nil && len(public) == 1 && f.signature == "" {
		fn = public[0]
	}
	if !fn.Is(ir.FuncOp) || fn.Body() == nil {
		return nil, fmt.Errorf("%s: there is no function @%s; name one with --signature", path, name)
	}
	r, err := runner.New(fn, runner.Options{Rules: mlirRules, Threads: f.threads, MaxBytes: f.maxBytes(), Reference: f.reference})
	return mlirFunction{r, infosOf("input", fn.Signature().Inputs(), tfl.Inputs(fn)), infosOf("output", fn.Signature().Results(), tfl.Outputs(fn))}, err
}

func infosOf(kind string, types []ir.Type, ports []tfl.Port) []quern.TensorInfo {
	infos := make([]quern.TensorInfo, len(types))
	for i, t := range types {
		typ, _ := t.(ir.TensorType)
		infos[i] = quern.TensorInfo{Name: cmp.Or(ports[i].Name, fmt.Sprint(kind, i)), Key: ports[i].Key, DType: ir.DTypeOf(t), Shape: typ.Shape()}
		if q, ok := typ.Elem().(ir.QuantType); ok {
			infos[i].Quantization = &quern.Quantization{Scales: q.Scales(), ZeroPoints: q.Zeros(), Axis: q.Axis}
		}
	}
	return infos
}

func (f mlirFunction) Inputs() []quern.TensorInfo  { return f.inputs }
func (f mlirFunction) Outputs() []quern.TensorInfo { return f.outputs }

func (f mlirFunction) Run(ctx context.Context, inputs ...*tensor.Tensor) ([]*tensor.Tensor, error) {
	outputs, err := f.runner.Run(ctx, inputs)
	for i, t := range outputs {
		if t == nil { // a token or a tuple
			outputs[i] = tensor.New(tensor.Bool, 0)
		}
	}
	return outputs, err
}
