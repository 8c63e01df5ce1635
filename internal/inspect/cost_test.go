package inspect

import (
	"fmt"
	"testing"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

func TestMultiplyAdds(t *testing.T) {
	for _, c := range []struct {
		op       string
		operands []tensor.Shape
		result   tensor.Shape
		want     int64
	}{
		{"conv_2d", []tensor.Shape{{-1, 8, 8, 4}, {6, 3, 3, 2}}, tensor.Shape{-1, 4, 4, 6}, 4 * 4 * 6 * 3 * 3 * 2},
		{"depthwise_conv_2d", []tensor.Shape{{1, 8, 8, 4}, {1, 3, 3, 4}}, tensor.Shape{1, 8, 8, 4}, 8 * 8 * 4 * 3 * 3},
		{"transpose_conv", []tensor.Shape{{4}, {6, 2, 2, 4}, {1, 5, 5, 4}}, tensor.Shape{1, 10, 10, 6}, 5 * 5 * 6 * 2 * 2 * 4},
		{"batch_matmul", []tensor.Shape{{2, 3, 7}, {7, 5}}, tensor.Shape{2, 3, 5}, 2 * 3 * 5 * 7},
		{"unidirectional_sequence_rnn", []tensor.Shape{{2, 9, 3}, {5, 3}, {5, 5}, {5}, {2, 5}}, tensor.Shape{2, 9, 5}, 2 * 9 * (5*3 + 5*5)},
		{"add", []tensor.Shape{{4}, {4}}, tensor.Shape{4}, 0},
	} {
		var types []ir.Type
		for _, shape := range c.operands {
			types = append(types, ir.Tensor(ir.F32, shape...))
		}
		body := ir.NewFunc(ir.NewModule(), "main", types, nil).Body()
		if got := multiplyAdds(ir.AtEnd(body).Op("tfl."+c.op, []ir.Type{ir.Tensor(ir.F32, c.result...)}, nil, body.Args()...)); got != c.want {
			t.Errorf("%s: got %d, want %d", c.op, got, c.want)
		}
	}
}

func TestAmount(t *testing.T) {
	if got := fmt.Sprint(Amount(999, ""), ", ", Amount(999_600, "B"), ", ", Amount(1234, "")); got != "999, 1 MB, 1.23 k" {
		t.Error(got)
	}
}
