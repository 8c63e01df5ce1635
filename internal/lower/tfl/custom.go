package tfl

import (
	"encoding/binary"
	"math"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/format/flexbuffer"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
)

// Custom holds the meanings of the custom ops that are built in, by custom_code.
var Custom = map[string]lower.Rule{
	"Convolution2DTransposeBias":   row{rule: transposeConvBias}.lower,
	"MaxPoolingWithArgmax2D":       row{rule: maxPoolArgmax}.lower,
	"MaxUnpooling2D":               row{rule: maxUnpool}.lower,
	"TFLite_Detection_PostProcess": row{rule: detect}.lower,
	"AudioSpectrogram":             row{rule: spectrogram}.lower,
	"Mfcc":                         row{rule: mfcc}.lower,
}

func custom(c call) *ir.Value {
	rule := Custom[c.op.Str("custom_code")]
	if rule == nil {
		fail.With("the custom op %q is not registered", c.op.Str("custom_code"))
	}
	return c.Tuple(rule(c.Context, c.op, c.in)...)
}

// structOptions reads options that are a C struct of int32s, whose first is TFLite's padding enum.
func (c call) structOptions(count int) (padding string, fields []int) {
	data, err := tfl.CustomOptions(c.op)
	fail.On(err)
	if len(data) < 4*count {
		fail.With("the options have %d bytes, not %d", len(data), 4*count)
	}
	for i := range count {
		fields = append(fields, int(int32(binary.LittleEndian.Uint32(data[4*i:]))))
	}
	return map[int]string{1: "SAME", 2: "VALID"}[fields[0]], fields[1:]
}

// mapOptions reads options that are a FlexBuffers map.
func (c call) mapOptions() map[string]float64 {
	data, err := tfl.CustomOptions(c.op)
	fail.On(err)
	options, err := flexbuffer.Numbers(data)
	fail.On(err)
	for name, value := range options {
		if math.Abs(value) > math.MaxInt32 && name != "nms_score_threshold" || math.IsNaN(value) {
			fail.With("the option %q is out of range", name)
		}
	}
	return options
}

func spectrogram(c call) *ir.Value {
	o := c.mapOptions()
	return compose.Spectrogram(c.b, c.in[0], int(o["window_size"]), int(o["stride"]), o["magnitude_squared"] != 0)
}

// mfcc drops the fractions of its frequency limits, as TFLite does.
func mfcc(c call) *ir.Value {
	o := c.mapOptions()
	bank := compose.MelBank{
		Rate: float64(c.int(1)), Channels: int(o["filterbank_channel_count"]),
		Lowest: math.Trunc(o["lower_frequency_limit"]), Highest: math.Trunc(o["upper_frequency_limit"]),
	}
	return compose.MFCC(c.b, c.in[0], bank, int(o["dct_coefficient_count"]))
}
