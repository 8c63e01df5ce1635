package tfl

import (
	byteorder "encoding/binary"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
)

// Custom holds the meanings of the custom ops that are built in, by custom_code.
var Custom = map[string]lower.Rule{
	"Convolution2DTransposeBias": row{rule: transposeConvBias}.lower,
}

func custom(c call) *ir.Value {
	rule := Custom[c.op.Str("custom_code")]
	if rule == nil {
		core.Failf("the custom op %q is not registered", c.op.Str("custom_code"))
	}
	return c.Tuple(rule(c.Context, c.op, c.in)...)
}

// structOptions reads options that are a C struct of int32s, whose first is TFLite's padding enum.
func (c call) structOptions(count int) (padding string, fields []int) {
	data, err := tfl.CustomOptions(c.op)
	core.Must(err)
	if len(data) < 4*count {
		core.Failf("the options have %d bytes, not %d", len(data), 4*count)
	}
	for i := range count {
		fields = append(fields, int(int32(byteorder.LittleEndian.Uint32(data[4*i:]))))
	}
	return map[int]string{1: "SAME", 2: "VALID"}[fields[0]], fields[1:]
}

// transposedExtents returns the size of the image that a window reduces to the given places.
func transposedExtents(padding string, places, taps, strides []int) []int {
	extents := make([]int, len(places))
	for i, n := range places {
		if extents[i] = (n-1)*strides[i] + taps[i]; padding == "SAME" {
			extents[i] -= max(taps[i]-(n-1)%max(strides[i], 1)-1, 0)
		}
	}
	return extents
}

// transposeConvBias is MediaPipe's transposed convolution, whose options are the padding and the strides across and down.
func transposeConvBias(c call) *ir.Value {
	padding, fields := c.structOptions(3)
	l := c.layer(0, 1, 2)
	compose.WantRank("the input", l.x, 4)
	compose.WantRank("the filter", l.w, 4)
	strides, taps := []int{fields[1], fields[0]}, compose.Spatial(l.w)
	extents := transposedExtents(padding, compose.Spatial(l.x), taps, strides)
	return c.lowerLayer(c.transposeLayer(l, forward{extents, compose.Window(padding, extents, taps, strides, nil)}))
}
