package fold

import (
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/tf"
	"github.com/quern-ml/quern/internal/rewrite"
)

// Rules holds the meanings that the passes know.
var Rules = []lower.Rules{tf.Rules}

// Passes lists this family's passes.
var Passes = []rewrite.Pass{{
	Name:    "tf-shape-inference",
	Summary: "Make shapes as exact as the inputs allow, and fold shape arithmetic",
	Setup:   rewrite.Plain(func(module *ir.Op) error { return InferShapes(module, Rules...) }),
}}
