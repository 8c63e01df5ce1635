package tfl_test

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quern-ml/quern/internal/format/tflite"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/runner"
	"github.com/quern-ml/quern/tensor"
)

var awkward = []int{0, 1, -1, 2, -2, 3, 7, 1000, 1 << 20, math.MaxInt32, math.MinInt32}

// damage changes one option, one shape or one number of a model or its inputs.
func damage(r *rand.Rand, fn *ir.Op, inputs []*tensor.Tensor) {
	number := awkward[r.IntN(len(awkward))]
	var changes []func()
	fn.Walk(func(op *ir.Op) {
		for _, attr := range op.Attrs {
			switch value := attr.Value.(type) {
			case ir.IntAttr:
				changes = append(changes, func() { op.SetAttr(attr.Name, ir.I32Attr(number)) })
			case ir.FloatAttr:
				changes = append(changes, func() { op.SetAttr(attr.Name, ir.F32Attr(1/float64(number))) })
			case ir.DenseAttr:
				changes = append(changes, func() {
					t := damaged(r, value.Tensor(), number)
					op.SetAttr(attr.Name, ir.Dense(t))
					op.Result(0).Type = op.Result(0).Tensor().WithShape(t.Shape()...)
				})
			}
		}
		for _, v := range op.Operands() {
			if q, ok := v.Quant(); ok {
				changes = append(changes, func() {
					v.Type = v.Tensor().WithElem(ir.Quant(q.Storage, math.Pow(10, float64(r.IntN(40)-20)), int64(number%100)))
				})
			}
		}
	})
	for i := range inputs {
		changes = append(changes, func() { inputs[i] = damaged(r, inputs[i], number) })
	}
	if len(changes) > 0 {
		changes[r.IntN(len(changes))]()
	}
}

func damaged(r *rand.Rand, t *tensor.Tensor, number int) *tensor.Tensor {
	shape := slices.Clone(t.Shape())
	switch choice := r.IntN(6); {
	case choice < 3 && t.Len() > 0 && t.DType() != tensor.String:
		t = t.Clone()
		t.SetInt(r.IntN(t.Len()), int64(number))
		return t
	case choice == 3 || len(shape) == 0:
		shape = append(shape, r.IntN(3))
	case choice == 4:
		shape = shape[1:]
	default:
		shape[r.IntN(len(shape))] = r.IntN(4)
	}
	return tensor.New(t.DType(), shape...)
}

// runDamaged allows a result or an error that names a cause: no crash, no hang and no error from the Go runtime.
func runDamaged(t *testing.T, r recording, seed uint64) {
	module, err := tflite.Read(r.Model)
	if err != nil {
		t.Fatal(err)
	}
	fn, inputs := ir.Funcs(module)[0], r.inputs(t)
	damage(rand.New(rand.NewPCG(seed, uint64(len(r.Model)))), fn, inputs)
	ctx, cancel := context.WithTimeout(t.Context(), time.Second/4) // a damaged WHILE may be endless
	defer cancel()
	model, err := runner.New(fn, runner.Options{Rules: rules, Reference: seed%2 == 0, MaxBytes: 1 << 20})
	if err == nil {
		_, err = model.Run(ctx, inputs)
	}
	if err != nil && strings.Contains(err.Error(), "runtime error") {
		t.Errorf("%s, seed %d: %v", r.Name, seed, err)
	}
}

func TestDamagedOps(t *testing.T) {
	for _, r := range recordings(t) {
		for seed := range uint64(8) {
			runDamaged(t, r, seed)
		}
	}
}
