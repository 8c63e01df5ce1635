// Package tflite reads and writes TensorFlow Lite's .tflite files as modules of the tfl dialect.
package tflite

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

const (
	identifier    = "TFL3"
	schemaVersion = 3
)

// Is reports whether data starts like a .tflite file.
func Is(data []byte) bool { return len(data) >= 8 && string(data[4:8]) == identifier }

// The attributes of a module that hold what the file has besides its graphs.
const (
	DescriptionAttr = "tfl.description"
	MetadataAttr    = "tfl.metadata"       // a dictionary of strings
	FilesAttr       = "tfl.attached_files" // a dictionary of strings: the ZIP archive that follows the model
)

// The slots of the fields that we use, table by table.
const (
	modelVersion, modelOperatorCodes, modelSubgraphs, modelDescription = 0, 1, 2, 3
	modelBuffers, modelMetadata, modelSignatures                       = 4, 6, 7

	codeOldBuiltin, codeCustom, codeVersion, codeBuiltin = 0, 1, 2, 3

	graphTensors, graphInputs, graphOutputs, graphOperators, graphName = 0, 1, 2, 3, 4

	tensorShape, tensorType, tensorBuffer, tensorName, tensorQuantization           = 0, 1, 2, 3, 4
	tensorIsVariable, tensorSparsity, tensorSignature, tensorHasRank, tensorVariant = 5, 6, 7, 8, 9
	variantShape, variantType, variantHasRank                                       = 0, 1, 2

	quantMin, quantMax, quantScale, quantZero, quantDetailsType, quantAxis = 0, 1, 2, 3, 4, 6

	sparseOrder, sparseBlockMap, sparseLevels                = 0, 1, 2
	levelFormat, levelDenseSize, levelSegments, levelIndices = 0, 1, 2, 4 // the last two are unions

	operatorCode, operatorInputs, operatorOutputs, operatorCustom   = 0, 1, 2, 5
	operatorIntermediates, operatorLargeOffset, operatorLargeSize   = 8, 9, 10
	operatorOptions, operatorOptions2                               = 3, 11 // unions: the type, then the table
	bufferData, bufferOffset, bufferSize                            = 0, 1, 2
	entryName, entryIndex                                           = 0, 1 // of Metadata and of TensorMap
	signatureInputs, signatureOutputs, signatureKey, signatureGraph = 0, 1, 2, 4

	maxSlots = 17
)

var variant = ir.Named("!tf_type.variant")

// elementTypes is indexed by the schema's TensorType.
var elementTypes = []ir.Type{
	ir.F32, ir.F16, ir.I32, ir.Scalar(tensor.Uint8), ir.I64, ir.Scalar(tensor.String), ir.I1, ir.I16,
	ir.Scalar(tensor.Complex64), ir.I8, ir.F64, ir.Scalar(tensor.Complex128), ir.Scalar(tensor.Uint64),
	tfl.Resource, variant, ir.Scalar(tensor.Uint32), ir.Scalar(tensor.Uint16), ir.Scalar(tensor.Int4),
	ir.Scalar(tensor.BFloat16),
}

// typeCode returns the TensorType that stores the elements of t.
func typeCode(t ir.Type) int {
	elem := ir.ElemOf(t)
	if named, ok := elem.(ir.NamedType); ok {
		elem = ir.Named(named.Name)
	} else if dtype := ir.DTypeOf(t); dtype != tensor.Invalid {
		elem = ir.Scalar(dtype)
	}
	code := slices.Index(elementTypes, elem)
	if code < 0 {
		fail.With("has an element type that a .tflite file cannot hold: %v", ir.ElemOf(t))
	}
	return code
}

var intermediateAttrs = []string{
	"input_to_input_intermediate", "input_to_forget_intermediate", "input_to_cell_intermediate",
	"input_to_output_intermediate", "effective_hidden_scale_intermediate",
}

const (
	// intermediatesAttr lists an op's intermediate tensors' types, if they are not the five of intermediateAttrs.
	intermediatesAttr = "tfl.intermediates"
	statsOp           = "quantfork.stats"
)
