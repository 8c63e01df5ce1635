package tflite_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/quern-ml/quern/internal/format/tflite"
	"github.com/quern-ml/quern/internal/pass/passtest"
)

func TestStableHLOOpsComeBack(t *testing.T) {
	const conv = "dim_numbers = [b, f, 0]x[0, i, o]->[0, b, f], window = {stride = [2], pad = [[1, 0]]"
	const dot = "batching_dims = [1] x [0], contracting_dims = [2] x [2]"
	// The custom op's options are the FlexBuffers map {permutation: [2, 0, 1]}.
	module := passtest.Parse(t, `func.func @main(%x: tensor<1x2x4xf32>, %w: tensor<1x2x3xf32>) -> tensor<2x1x3xf32> {
		%a = stablehlo.convolution(%x, %w) `+conv+`} {batch_group_count = 1, feature_group_count = 1}
			: (tensor<1x2x4xf32>, tensor<1x2x3xf32>) -> tensor<3x1x3xf32>
		%b = stablehlo.dot_general %a, %w, `+dot+` : (tensor<3x1x3xf32>, tensor<1x2x3xf32>) -> tensor<1x3x2xf32>
		%c = "tfl.custom"(%b) {custom_code = "stablehlo.transpose", custom_option = #tfl<const_bytes : "0x7065726D75746174696F6E000302000104040401140101010B28022401">}
			: (tensor<1x3x2xf32>) -> tensor<2x1x3xf32>
		return %c : tensor<2x1x3xf32>
	}`)
	var file bytes.Buffer
	if err := tflite.Write(&file, module); err != nil {
		t.Fatal(err)
	}
	back, err := tflite.Read(file.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{conv, dot, "dims = [2, 0, 1]"} {
		if !strings.Contains(back.String(), want) {
			t.Errorf("%q is missing from\n%v", want, back)
		}
	}
}
