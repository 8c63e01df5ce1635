package tfl

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

func TestPortsKeepCommasKeysAndOpenShapes(t *testing.T) {
	open, fixed := ir.Tensor(ir.F32, ir.Dynamic, 3), ir.Tensor(ir.F32, 2)
	fn := ir.NewFunc(ir.NewModule(), "main", []ir.Type{open, fixed}, []ir.Type{open})
	inputs := []Port{{Name: "x,y", Key: "points", Shape: tensor.Shape{8, 3}}, {Name: "scale", Shape: tensor.Shape{2}}}
	outputs := []Port{{Name: "moved", Shape: tensor.Shape{1, 3}}}
	SetPorts(fn, inputs, outputs)
	if diff := cmp.Diff([][]Port{inputs, outputs}, [][]Port{Inputs(fn), Outputs(fn)}); diff != "" {
		t.Error(diff)
	}
}
