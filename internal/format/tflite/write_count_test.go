package tflite

import (
	"bytes"
	"hash/maphash"
	"slices"
	"testing"

	"github.com/quern-ml/quern/internal/ir"
)

func TestCountIncludesCopiesOfState(t *testing.T) {
	module, err := ir.Parse("rnn", []byte(`func.func @main(%x: tensor<1x1x2xf32>, %h: tensor<1x2xf32>) -> (tensor<1x1x2xf32>, tensor<1x2xf32>) {
	  %w = arith.constant dense<1.0> : tensor<2x2xf32>
	  %b = arith.constant dense<0.0> : tensor<2xf32>
	  %y = "tfl.unidirectional_sequence_rnn"(%x, %w, %w, %b, %h) {fused_activation_function = "TANH", time_major = false} :
	    (tensor<1x1x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>, tensor<2xf32>, tensor<1x2xf32>) -> tensor<1x1x2xf32>
	  return %y, %h : tensor<1x1x2xf32>, tensor<1x2xf32>
	}`))
	if err != nil {
		t.Fatal(err)
	}
	if count, err := CountOperators(module); err != nil || count != 2 {
		t.Errorf("got %d operators, error %v", count, err)
	}
}

func TestBuffersThatStartAlike(t *testing.T) {
	w := &writer{seed: maphash.MakeSeed(), byHash: map[uint64]int{}}
	var got []int
	for _, end := range []byte{7, 8, 9, 8, 7, 9} {
		got = append(got, w.buffer(append(bytes.Repeat([]byte{1}, 5000), end)))
	}
	if want := []int{0, 1, 2, 1, 0, 2}; !slices.Equal(got, want) {
		t.Errorf("got buffers %v, want %v", got, want)
	}
}
