package convert

import (
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/pass"
	"github.com/quern-ml/quern/internal/rewrite"
)

// step is one pass of a pipeline, as `quern opt` would run it.
type step struct {
	pass, options string
	// when lists starts of op names. The pass runs if the model has, or has had, such an op; always if there are none.
	when string
}

const (
	graphs    = "tf_executor."
	tf1Flow   = "tf_executor.Switch tf_executor._SwitchN tf_executor.Enter tf_executor.ControlTrigger"
	globals   = "tf_saved_model.global_tensor"
	handles   = "tf.VarHandleOp tf.HashTableV2"
	branches  = "tf.If tf.Case"
	loops     = "tf.While"
	flow      = branches + " " + loops
	tfOps     = "tf."
	hloOps    = "stablehlo. chlo."
	fakeQuant = "tf.FakeQuant tf.QuantizeAndDequantize"
)

// unpacking turns an imported model into a plain program. It computes nothing, and what it leaves is the source that the check runs.
var unpacking = []step{
	{"tf-executor-graph-pruning", "", graphs},
	{"tf-functionalize-control-flow", "", tf1Flow},
	{"tf-executor-island-coarsening", "", graphs},
	{"tf-executor-to-functional-conversion", "", graphs},
	{"tf-saved-model-optimize-global-tensors", "", globals},
	{"tf-saved-model-freeze-global-tensors", "allow-mutable-tensors", globals},
	{"unfreeze-mutable-global-tensors", "", globals},
	{"tf-sink-handles", "", handles},
	{"tf-strip-assertions", "", "tf.Assert tf.Print tf.CheckNumerics"},
	{"inline", "default-pipeline=", tfOps},
	{"tf-inline-xla-call-module", "", "tf.XlaCallModule"},
	{"tf-guarantee-all-funcs-one-use", "", flow}, // so that each body can take the shapes of its one caller
	{"tf-tensor-arrays-to-lists", "", "tf.TensorArrayV3"},
}

// settling is the start of every conversion.
var settling = []step{
	// Shapes and pinned inputs decide branches; the writes that go with those may be a variable's last.
	{"tf-shape-inference", "", tfOps},
	{"tf-lower-compound", "", tfOps},
	{"inline", "", branches},
	{"tf-freeze-variables", "", handles},
	{"tf-freeze-integer-tables", "", "tf.HashTableV2"},
	{"tf-shape-inference", "", branches + " " + handles},
	{"canonicalize", "", tfOps},

	{"tfl-lower-static-tensor-list", "", "tf.TensorList tf.EmptyTensorList"},
}

// lowering turns the source into TFLite's operators.
var lowering = slices.Concat(settling, []step{
	{"tfl-legalize-stablehlo", "", hloOps},
	{"tf-einsum", "", "tf.Einsum"},
	{"tfl-identify-dilated-conv", "", "tf.SpaceToBatchND"},
	{"tf-use-known-shapes", "", "tf.Shape tf.ExpandDims tf.Squeeze tf.ZerosLike"}, // after that, which looks for those ops
	{"tf-layout-optimization", "", tfOps},
	{"tfl-prepare-tf", "use-fake-quant-num-bits", tfOps},
	{"tf-shape-inference", "", tfOps},

	{"tf-functional-control-flow-to-regions", "", flow},
	{"tfl-legalize-tf-while", "", flow},
	{"inline", "", flow},
	{"tfl-legalize-variables-tf", "", handles},
	{"tfl-legalize-hashtables-tf", "", handles},
	{"tfl-legalize-tf", "use-fake-quant-num-bits", tfOps},
	{"tfl-optimize", "", ""},
	// Whatever has no operator of its own is rebuilt from its meaning.
	{"tfl-raise-core", "", ""},
	{"tfl-optimize-broadcast-like", "", ""},
	{"cse", "", ""},
	{"tfl-push-transpose-through-ewise", "only-if-fewer", "tfl.transpose"},
	{"tfl-optimize", "", ""},
	{"tfl-fuse-lstm", "", "tfl.while"},
	{"tfl-optimize-batch-matmul", "", "tfl.batch_matmul tfl.transpose"},
	{"tfl-optimize", "", "tfl.while tfl.batch_matmul"},

	// A model that was trained with fake quantization becomes the integer model that it stands for.
	{"tfl-prepare-quantize", "quantize-signed", fakeQuant},
	{"tfl-quantize", "", fakeQuant},
	{"tfl-post-quantize", "emit-quant-adaptor-ops", fakeQuant},

	{"tfl-insert-call-once-op", "", "tf_saved_model.session_initializer"},
	{"cse", "", ""},
	{"symbol-dce", "", ""},
	{"tfl-runtime-verify", "only-builtins", ""},
})

// passes lists what a step can name.
var passes = pass.All

// opNames is the names of the ops that a module has had.
type opNames map[string]bool

func (seen opNames) add(module *ir.Op) opNames {
	module.Walk(func(op *ir.Op) {
		if !seen[op.Name()] {
			seen[op.Name()] = true
		}
	})
	return seen
}

// has reports whether any name begins with one of the listed starts.
func (seen opNames) has(starts string) bool {
	list := strings.Fields(starts)
	for name := range seen {
		if slices.ContainsFunc(list, func(start string) bool { return strings.HasPrefix(name, start) }) {
			return true
		}
	}
	return false
}

// runSteps runs the steps that apply to a module, and calls after with the name of each.
func runSteps(module *ir.Op, steps []step, after func(pass string) error) error {
	known, seen := passes(), opNames{}.add(module)
	for _, s := range steps {
		if s.when != "" && !seen.has(s.when) {
			continue
		}
		ready, err := rewrite.NewStep(s.pass, s.options, known)
		if err != nil {
			return err
		}
		if err := ready.Run(module); err != nil {
			return err
		}
		if err := after(s.pass); err != nil {
			return err
		}
		seen.add(module)
	}
	return nil
}
