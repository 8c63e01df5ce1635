package tf

import "github.com/quern-ml/quern/internal/ir"

// The ops of the tf_saved_model dialect.
const (
	GlobalTensor       = "tf_saved_model.global_tensor"
	SessionInitializer = "tf_saved_model.session_initializer"
	Asset              = "tf_saved_model.asset"
)

// The attributes that describe a model's interface.
const (
	// Semantics marks a module that follows the rules of tf_saved_model.
	Semantics = "tf_saved_model.semantics"
	// ExportedNames, on a function, lists the signatures that it serves.
	ExportedNames = "tf_saved_model.exported_names"
	// IndexPath, on an argument or result, holds its name in the signature.
	IndexPath = "tf_saved_model.index_path"
	// BoundInput, on an argument, names the global tensor that is passed there.
	BoundInput = "tf_saved_model.bound_input"
	// InitializerType, on a function, says that it runs once before any other.
	InitializerType = "tf_saved_model.initializer_type"
	// EntryFunction, on a function, names its input and output tensors.
	EntryFunction = "tf.entry_function"
)

func init() {
	ir.Register(
		ir.OpDef{Name: GlobalTensor, Attrs: ir.DeclareAttrs("is_mutable? sym_name type value?", literal)},
		ir.OpDef{Name: SessionInitializer, Attrs: ir.DeclareAttrs("initializers", literal)},
		ir.OpDef{Name: Asset, Attrs: ir.DeclareAttrs("filename sym_name", literal)},
	)
}
