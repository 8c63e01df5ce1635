package tfquant

import (
	"github.com/quern-ml/quern/internal/ir"
)

// shapeOperands lists the operands whose values a compiler must know; −1 is the last.
var shapeOperands = ir.ByName("tf.", map[string][]int{
	"Fill Empty RandomUniform RandomStandardNormal RandomUniformInt TruncatedNormal StatelessRandomUniform StatelessRandomNormal " +
		"Split Concat Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput AvgPoolGrad InvertPermutation": {0},
	"All Any Max Mean Min Prod Sum ArgMax ArgMin Cumsum Cumprod ExpandDims Reshape BroadcastTo Tile Transpose ReverseV2 " +
		"Pad PadV2 MirrorPad OneHot TopKV2 Multinomial ResizeBilinear ResizeNearestNeighbor RFFT RFFT2D IRFFT IRFFT2D " +
		"Conv2DBackpropFilter Conv3DBackpropFilterV2 DepthwiseConv2dNativeBackpropFilter SparseToDense": {1},
	"GatherV2 ScatterNd UnsortedSegmentSum UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd XlaDynamicSlice XlaGather": {2},
	"BroadcastArgs BroadcastGradientArgs": {0, 1},
	"Range":                               {0, 1, 2},
	"Slice SplitV SpaceToBatchND BatchToSpaceND MaxPoolV2": {1, 2},
	"StridedSlice":      {1, 2, 3},
	"XlaPad":            {2, 3, 4},
	"XlaConv XlaConvV2": {2, 3, 4, 5, 6},
	"XlaReduceWindow":   {2, 3, 4, 5, 6},
	"ConcatV2":          {-1},
})

// duplicateShapeConstants copies each shared constant that decides a shape, so that its other uses can become variables.
func duplicateShapeConstants(module *ir.Op) error {
	visited := map[*ir.Op]bool{}
	for _, op := range module.Inside() {
		var work []ir.Use
		for _, i := range shapeOperands[op.Name()] {
			if i < 0 {
				i += len(op.Operands())
			}
			if i >= 0 && i < len(op.Operands()) {
				work = append(work, ir.Use{Op: op, Index: i})
			}
		}
		for ; len(work) > 0; work = work[1:] {
			use := work[0]
			switch v := use.Op.Operand(use.Index); {
			case v.Op() == nil:
				use.Op.Warnf("Operand idx (zero-based): %d does not have a defining op and cannot be duplicated", use.Index)
			case v.Op().Has(ir.Constant):
				if len(v.Uses()) > 1 {
					use.Op.SetOperand(use.Index, ir.After(v.Op()).Insert(v.Op().Clone(ir.Mapping{})).Result(0))
				}
			case !visited[v.Op()] && !v.Op().Is("tf.Shape", "tf.ShapeN", "tf.Size", "tf.Rank"): // these read no values
				visited[v.Op()] = true
				for i := range v.Op().Operands() {
					work = append(work, ir.Use{Op: v.Op(), Index: i})
				}
			}
		}
	}
	return nil
}
