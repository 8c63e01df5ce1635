package graphdef

// outputNames lists the ops whose only output is not named "output". A function's body refers to outputs by name.
var outputNames = map[string]string{
	"activations": "Elu LeakyRelu Relu Relu6 Selu Softplus Softsign", "alg": "StatelessRandomGetAlg",
	"backprops": "EluGrad LeakyReluGrad Relu6Grad ReluGrad SeluGrad SoftsignGrad", "band": "MatrixBandPart", "bins": "Bincount",
	"components": "OptionalGetValue", "contents": "EncodePng ReadFile", "crops": "CropAndResize",
	"data": "CollectiveReduceV2 NcclAllReduce", "dense": "SparseToDense",
	"diagonal": "DiagPart MatrixDiagPart MatrixDiagPartV2 MatrixDiagPartV3", "elem": "StackPopV2",
	"element_shape": "TensorListElementShape", "flow_out": "TensorArrayScatterV3 TensorArraySplitV3 TensorArrayWriteV3",
	"handle": "DummySeedGenerator EmptyTensorList StackV2 TensorListReserve", "has_value": "OptionalHasValue",
	"image": "DecodeAndCropJpeg DecodeGif DecodeJpeg DecodePng", "index": "DeviceIndex Where",
	"is_initialized": "IsVariableInitialized VarIsInitializedOp", "item": "TensorListGetItem", "iter_id": "GlobalIterId",
	"length": "TensorListLength", "logsoftmax": "LogSoftmax", "merged": "DynamicStitch ParallelDynamicStitch",
	"offset": "ConcatOffset", "optional": "OptionalFromValue OptionalNone", "out": "Complex Cumprod Cumsum CumulativeLogsumexp",
	"out_tensors": "BatchFunction",
	"output_handle": "TensorListFromTensor TensorListPushBack TensorListResize TensorListScatter TensorListScatterIntoExistingList " +
		"TensorListScatterV2 TensorListSetItem TensorListSplit",
	"output_ref": "Assign AssignAdd AssignSub",
	"outputs": "DynamicPartition FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel " +
		"InfeedDequeueTuple MlirPassthroughOp",
	"patches": "ExtractImagePatches", "precision": "InTopK InTopKV2", "product": "Cross MatMul SparseMatMul _FusedMatMul",
	"r0": "BroadcastArgs", "ref": "Variable VariableV2",
	"resized_images": "ResizeArea ResizeBicubic ResizeBilinear ResizeNearestNeighbor ScaleAndTranslate", "resource": "VarHandleOp",
	"result": "BatchNormWithGlobalNormalization", "selected_indices": "NonMaxSuppressionV2 NonMaxSuppressionV3",
	"size": "LookupTableSize LookupTableSizeV2 TensorArraySizeV3", "softmax": "Softmax", "spectrogram": "AudioSpectrogram",
	"sum": "AddN", "summary": "MergeSummary",
	"table_handle": "HashTable HashTableV2 MutableDenseHashTableV2 MutableHashTableOfTensorsV2 MutableHashTableV2",
	"tensor":       "Recv Restore TensorListStack", "tensors": "RestoreV2", "ts": "Timestamp",
	"value":  "ReadVariableOp RngReadAndSkip TensorArrayGatherV3 TensorArrayReadV3",
	"values": "LookupTableFind LookupTableFindV2 TensorListGather",
	"y": "Abs Acos Acosh Asin Asinh Atan Atanh BesselI0e BesselI1e Cast Ceil ComplexAbs ConjugateTranspose Cos Cosh " +
		"DataFormatDimMap DataFormatVecPermute Digamma Erf Erfc Erfinv Exp Expm1 Floor InplaceAdd InplaceUpdate Inv " +
		"Invert InvertPermutation IsFinite IsInf IsNan Lgamma Log Log1p LogicalNot Ndtri Neg OnesLike PopulationCount " +
		"Reciprocal Rint Round Rsqrt Sigmoid Sign Sin Sinh Sqrt Square Tan Tanh Transpose ZerosLike " +
		"_UnaryOpsComposition",
	"z": "Add AddV2 ApproximateEqual Atan2 Betainc BitwiseAnd BitwiseOr BitwiseXor Div DivNoNan Equal FloorDiv FloorMod " +
		"Greater GreaterEqual Igamma Igammac LeftShift Less LessEqual LogicalAnd LogicalOr Maximum Minimum Mod Mul " +
		"MulNoNan NotEqual Polygamma Pow RealDiv RightShift RsqrtGrad SigmoidGrad SqrtGrad SquaredDifference Sub " +
		"TanhGrad TruncateDiv TruncateMod Xdivy Xlog1py Xlogy Zeta",
}
