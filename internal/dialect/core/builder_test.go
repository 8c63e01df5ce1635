package core

import (
	"slices"
	"testing"

	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/tensor"
)

func TestBadOperandsFail(t *testing.T) {
	b := &Builder{MaxBytes: 1 << 10}
	x, wide := Input(tensor.Float32, tensor.Shape{2, 3}), Input(tensor.Float32, tensor.Shape{2, 4})
	indices := Input(tensor.Int32, tensor.Shape{2, 3})
	for name, build := range map[string]func(){
		"mixed types":       func() { b.Add(x, indices) },
		"no broadcast":      func() { b.Add(x, wide) },
		"other size":        func() { b.Reshape(x, 7) },
		"repeated axis":     func() { b.Transpose(x, 0, 0) },
		"missing axis":      func() { b.Reduce(Add, x, 2) },
		"slice past an end": func() { b.SliceAxis(x, 1, 2, 2) },
		"ragged concat":     func() { b.Concat(0, x, wide) },
		"real indices":      func() { b.Gather(x, wide, 0, 0) },
		"over the limit":    func() { b.Broadcast(x, 1000, 2, 3) },
	} {
		if fail.Catch(build) == nil {
			t.Errorf("%s: no failure", name)
		}
	}
}

func TestMovesThatCancelLeaveNoOp(t *testing.T) {
	b := &Builder{MaxBytes: 1 << 10}
	x := Input(tensor.Float32, tensor.Shape{2, 3, 4})
	if got := b.Transpose(b.Transpose(x, 1, 2, 0), 2, 0, 1); got != x {
		t.Errorf("two inverse transposes leave %s", got.Op().Name())
	}
	twice := b.Transpose(b.Transpose(x, 1, 2, 0), 1, 2, 0).Op()
	if twice.Operand(0) != x || !slices.Equal(twice.Ints("perm"), []int{2, 0, 1}) {
		t.Errorf("two rotations give %v", twice.Ints("perm"))
	}
	if got := b.Transpose(Input(tensor.Float32, tensor.Shape{1, 5}), 1, 0); !got.Op().Is(Reshape) {
		t.Errorf("moving an axis of one entry takes %s", got.Op().Name())
	}
}
