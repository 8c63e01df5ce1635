package fold

import (
	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	lowertf "github.com/quern-ml/quern/internal/lower/tf"
	"github.com/quern-ml/quern/internal/lower/tfl"
	"github.com/quern-ml/quern/internal/rewrite"
)

// Rules holds the meanings that the passes know.
var Rules = []lower.Rules{lowertf.Rules, tfl.Rules}

// Passes lists this family's passes.
var Passes = []rewrite.Pass{{
	Name:    "tf-shape-inference",
	Summary: "Make shapes as exact as the inputs allow, and fold shape arithmetic",
	Setup:   rewrite.Plain(func(module *ir.Op) error { return InferShapes(module, Rules...) }),
}}

// Types is ResultTypes for the rules that the passes know.
func Types(op *ir.Op) []ir.Type { return ResultTypes(op, Rules...) }

// TF returns a builder of tf ops that infers their shapes.
func TF(b *ir.Builder) tf.Builder { return tf.Builder{Builder: b, Infer: Types} }
