package tf

import "github.com/quern-ml/quern/internal/ir"

// The ops with which TensorFlow measures ranges for its quantizers.
const (
	Aggregator      = "tf.CustomAggregator"
	StatisticsSaver = "tf.CalibrationStatisticsSaver"
)

func init() {
	ir.Register(
		ir.OpDef{Name: Aggregator, Operands: "input", Results: "output min max histogram", Traits: ir.Pure, Attrs: ir.DeclareAttrs("id calibration_method? num_bins? min_percentile? max_percentile?", nil)},
		ir.OpDef{Name: StatisticsSaver, Operands: "inputs...", Attrs: ir.DeclareAttrs("output_file_path ids calibration_methods", nil)},
	)
}
