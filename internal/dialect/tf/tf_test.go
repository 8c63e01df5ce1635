package tf

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/quern-ml/quern/internal/ir"
)

func TestDefaults(t *testing.T) {
	conv := ir.NewOp("tf.Conv2D", ir.Loc{}, nil, nil, nil)
	if conv.Str("data_format") != "NHWC" || !cmp.Equal(conv.Ints("dilations"), []int{1, 1, 1, 1}) || !conv.Bool("use_cudnn_on_gpu") {
		t.Errorf("tf.Conv2D has the attributes %v", conv.Def.Attrs)
	}
	if alpha := ir.NewOp("tf.LeakyRelu", ir.Loc{}, nil, nil, nil).Float("alpha"); float32(alpha) != 0.2 {
		t.Errorf("alpha = %v", alpha)
	}
}

func TestPorts(t *testing.T) {
	inputs, outputs, _ := Ports("tf.ShapeN")
	want := [][]Port{{{Type: "T", Count: "N"}}, {{Type: "out_type", Default: "int32", Count: "N"}}}
	if diff := cmp.Diff(want, [][]Port{inputs, outputs}); diff != "" {
		t.Error(diff)
	}
}

func TestShapeAttr(t *testing.T) {
	for _, want := range []ir.TensorType{ir.Unranked(ir.F32), ir.Tensor(ir.F32), ir.Tensor(ir.F32, ir.Dynamic, 0, 3)} {
		if got, ok := ShapeOf(ShapeAttr(want), ir.F32); !ok || got != want {
			t.Errorf("%v came back as %v", want.Shape(), got.Shape())
		}
	}
}
