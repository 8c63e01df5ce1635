package tf

import "github.com/quern-ml/quern/internal/ir"

// The ops with which TensorFlow measures ranges for its quantizers.
const (
	Aggregator      = "tf.CustomAggregator"
	StatisticsSaver = "tf.CalibrationStatisticsSaver"
)

func init() {
	ir.Register(
		ir.OpDef{Name: Aggregator, Operands: "input", Results: "output min max histogram", Traits: ir.Pure, Attrs: []ir.AttrDef{
			{Name: "id"}, {Name: "calibration_method", Optional: true}, {Name: "num_bins", Optional: true},
			{Name: "min_percentile", Optional: true}, {Name: "max_percentile", Optional: true},
		}},
		ir.OpDef{Name: StatisticsSaver, Operands: "inputs...", Attrs: []ir.AttrDef{{Name: "output_file_path"}, {Name: "ids"}, {Name: "calibration_methods"}}},
	)
}
