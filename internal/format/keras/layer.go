package keras

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/fail"
)

const maxNesting = 16

// layer is one entry of a configuration: a layer, a keras.ops operation or a whole model.
type layer struct {
	name, class string
	spec        value
	config      value
	// layers holds a model's layers, or those that a wrapper wraps.
	layers  []*layer
	weights *store
	// mirrored says that the layer runs against the direction that its configuration gives.
	mirrored bool
}

// wrapped lists, for each wrapper, the keys of its inner layers in the configuration and their groups among the weights.
var wrapped = map[string][][2]string{
	"Bidirectional":         {{"layer", "forward_layer"}, {"backward_layer", "backward_layer"}},
	"TimeDistributed":       {{"layer", "layer"}},
	"SpectralNormalization": {{"layer", "layer"}},
	"RNN":                   {{"cell", "cell"}},
}

func newLayer(spec value, depth int) *layer {
	if depth > maxNesting {
		fail.With("layers are nested more than %d deep", maxNesting)
	}
	l := &layer{class: spec.class(), spec: spec, config: spec.field("config")}
	l.name = spec.field("name").or(l.config.field("name")).text()
	var inner []value
	if l.isModel() || l.class == "Pipeline" || l.class == "StackedRNNCells" {
		inner = l.config.field("layers").or(l.config.field("cells")).or(l.config).items()
	}
	for _, keys := range wrapped[l.class] {
		if spec := l.config.field(keys[0]); !spec.isNull() {
			inner = append(inner, spec)
		}
	}
	for _, spec := range inner {
		l.layers = append(l.layers, newLayer(spec, depth+1))
	}
	if l.class == "Bidirectional" && len(l.layers) == 1 { // Keras 2 describes only the forward layer
		l.layers = append(l.layers, newLayer(inner[0], depth+1))
		l.layers[1].mirrored = true
	}
	return l
}

func (l *layer) isModel() bool { return l.class == "Sequential" || l.isGraph() }

// isGraph also holds for a subclass that builds its graph as a functional model does.
func (l *layer) isGraph() bool { return l.config.has("input_layers") && l.config.has("output_layers") }

// isOp tells keras.ops.add from the layer Add. An .h5 file names no modules, but only layers can be trainable.
func (l *layer) isOp() bool {
	if l.spec.has("module") {
		return strings.Contains(l.spec.field("module").text(), ".ops")
	}
	return !l.config.has("trainable") && operations[l.class] != nil
}

// builder returns nil for a layer that is not supported.
func (l *layer) builder() builder {
	module := l.spec.field("module").text()
	switch {
	case l.isGraph():
		return (*call).graph
	case l.spec.has("module") && !strings.HasPrefix(module, "keras.") && module != "keras" && !strings.HasPrefix(module, "tf_keras"):
		return nil
	case l.class == "TFOpLambda" || l.class == "SlicingOpLambda" || l.class == "TensorFlowOpLayer":
		return operations[tensorFlowOps[l.function()]]
	case l.isOp():
		return operations[l.class]
	}
	return layers[l.class]
}

// function returns the TensorFlow function or op that a Keras 2 layer stands for.
func (l *layer) function() string {
	return l.config.field("function").or(l.config.field("node_def").field("op")).text()
}

// blockers returns an error for each layer that cannot be converted.
func (l *layer) blockers() []error {
	const advice = "export a SavedModel (model.export, or tf.saved_model.save in Keras 2) and convert that"
	policy := l.config.field("dtype")
	switch {
	case l.class == "Lambda":
		return []error{fmt.Errorf("layer %q is a Lambda, whose Python code is never run; %s", l.name, advice)}
	case l.builder() == nil:
		kind := strings.TrimSpace(l.class + " " + l.function())
		return []error{fmt.Errorf("layer %q is a custom or unsupported %s; %s", l.name, kind, advice)}
	case strings.Contains(policy.or(value{""}).text(), "_from_") || policy.field("config").has("mode"):
		return []error{fmt.Errorf("layer %q was quantized by Keras; convert the float model with --quantize instead", l.name)}
	}
	var faults []error
	for _, inner := range l.layers {
		faults = slices.Concat(faults, inner.blockers())
	}
	return faults
}
