package keras

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// importer holds what all of a model's layers share.
type importer struct {
	module *ir.Op
	keras2 bool
	// masks says, for a sequence, which of its steps count.
	masks       map[*ir.Value]*ir.Value
	calls       int
	initializer *ir.Block
}

func build(model *layer, keras2 bool, infer func(*ir.Op) []ir.Type) *ir.Op {
	if !model.isModel() {
		fail.With("the file holds a %s, not a model", model.class)
	}
	im := &importer{module: ir.NewModule(), keras2: keras2, masks: map[*ir.Value]*ir.Value{}}
	main := ir.NewFunc(im.module, "main", nil, nil)
	inputNames, types := model.inputs()
	for _, t := range types {
		main.Body().AddArg(t)
	}
	top := &call{importer: im, Builder: tf.Builder{Builder: ir.AtEnd(main.Body()), Infer: infer}}
	outputs := top.apply(model, []value{listOf(main.Body().Args()...)}, value{})
	top.Op(ir.ReturnOp, nil, nil, outputs...)
	main.SyncSignature()

	outputNames := model.outputNames(len(outputs))
	ports := ir.Attrs{"inputs": ir.StringAttr(strings.Join(inputNames, ",")), "outputs": ir.StringAttr(strings.Join(outputNames, ","))}
	main.SetAttr(tf.EntryFunction, ports.Dict())
	main.SetAttr(tf.ExportedNames, ir.ArrayAttr{ir.StringAttr("serving_default")})
	main.SetAttr("arg_attrs", indexPaths(inputNames))
	main.SetAttr("res_attrs", indexPaths(outputNames))
	im.module.SetAttr(tf.Semantics, ir.UnitAttr{})
	return im.module
}

func indexPaths(names []string) ir.ArrayAttr {
	var paths ir.ArrayAttr
	for _, name := range names {
		paths = append(paths, tf.KeyAttrs(name))
	}
	return paths
}

func (l *layer) inputs() (names []string, types []ir.Type) {
	if !l.isGraph() {
		if len(l.layers) == 0 {
			fail.With("model %q has no layers", l.name)
		}
		first, name := l.layers[0], "input"
		if first.class == "InputLayer" {
			name = first.name
		}
		return []string{name}, []ir.Type{first.inputType(l.config.field("build_input_shape").or(l.spec.field("build_config").field("input_shape")))}
	}
	byName := l.byName()
	for _, ref := range references(l.config.field("input_layers")) {
		names, types = append(names, ref.layer), append(types, lookup(byName, ref.layer).inputType(value{}))
	}
	return names, types
}

func (l *layer) inputType(otherwise value) ir.Type {
	shape := l.config.field("batch_shape").or(l.config.field("batch_input_shape")).or(otherwise)
	if shape.isNull() || slices.Min(append(shape.ints(), 0)) < ir.Dynamic {
		fail.With("layer %q has no input shape; build the model before saving it", l.name)
	}
	if l.config.field("sparse").isTrue() || l.config.field("ragged").isTrue() {
		fail.With("input %q is sparse or ragged, which is not supported", l.name)
	}
	if l.class != "InputLayer" {
		return ir.Tensor(ir.F32, shape.ints()...)
	}
	return ir.Tensor(elemType(l.config.field("dtype")), shape.ints()...)
}

func elemType(name value) ir.Type {
	for dtype := tensor.Bool; dtype <= tensor.String; dtype++ {
		if dtype.String() == cmp.Or(name.text(), "float32") {
			return ir.Scalar(dtype)
		}
	}
	fail.With("the type %q is not supported", name.text())
	return nil
}

// outputNames returns the keys of a dictionary of outputs, or else the names of the layers that give them.
func (l *layer) outputNames(count int) []string {
	outputs := l.config.field("output_layers")
	names := outputs.keys()
	if len(names) != count || outputs.class() != "" {
		names = nil
		for _, ref := range references(outputs) {
			names = append(names, ref.layer)
		}
	}
	if !l.isGraph() {
		names = slices.Repeat([]string{l.layers[len(l.layers)-1].name}, count)
	}
	for i, name := range names {
		for n := 1; slices.Contains(names[:i], names[i]); n++ {
			names[i] = fmt.Sprintf("%s_%d", name, n)
		}
	}
	return names
}

func (l *layer) byName() map[string]*layer {
	byName := map[string]*layer{}
	for _, inner := range l.layers {
		byName[inner.name] = inner
	}
	return byName
}

func lookup(byName map[string]*layer, name string) *layer {
	if byName[name] == nil {
		fail.With("there is no layer %q", name)
	}
	return byName[name]
}

func (c *call) sequential() []*ir.Value {
	outputs := c.arg(0).tensors()
	for _, inner := range c.layer.layers {
		outputs = c.apply(inner, []value{listOf(outputs...)}, value{})
	}
	return outputs
}

// node is one call of a layer.
type node struct {
	layer string
	index int
}

// reference names one of a node's results.
type reference struct {
	node
	result int
	// kwargs holds the call's other arguments, which Keras 2 keeps with its inputs.
	kwargs value
}

func asReference(v value) (reference, bool) {
	if v.class() == "__keras_tensor__" {
		v = v.field("config").field("keras_history")
	}
	items := v.items()
	if len(items) < 3 || len(items) > 4 || items[0].text() == "" || items[1].text() != "" {
		return reference{}, false
	}
	ref := reference{node: node{items[0].text(), items[1].int()}}
	if len(items) == 4 {
		ref.kwargs = items[3]
	}
	if ref.layer != legacyConstant {
		ref.result = items[2].int()
	}
	return ref, true
}

// legacyConstant, as a layer's name, says that a constant stands in place of the result's index.
const legacyConstant = "_CONSTANT_VALUE"

func references(v value) (refs []reference) {
	v.substitute(func(part value) (value, bool) {
		ref, ok := asReference(part)
		if ok {
			refs = append(refs, ref)
		}
		return part, ok
	})
	return refs
}

// graph is one run through a functional model.
type graph struct {
	*call
	layers  map[string]*layer
	results map[node][]*ir.Value
	// firstNode is the index by which an inner model's first call is named: 1 where its own graph counts as a call.
	firstNode map[string]int
}

func (c *call) graph() []*ir.Value {
	model := c.layer
	g := graph{c, model.byName(), map[node][]*ir.Value{}, map[string]int{}}
	inputs, given := references(model.config.field("input_layers")), c.arg(0).tensors()
	if len(inputs) != len(given) {
		fail.With("it takes %d inputs, not %d", len(inputs), len(given))
	}
	for i, ref := range inputs {
		g.results[ref.node] = []*ir.Value{c.asInput(lookup(g.layers, ref.layer), given[i])}
	}
	outputs := references(model.config.field("output_layers"))
	if c.keras2 {
		g.findFirstNodes(outputs)
	}
	for _, l := range model.layers {
		if len(l.spec.field("inbound_nodes").items()) > 0 {
			g.resolve(reference{node: node{l.name, g.firstNode[l.name]}}) // in the order in which Keras runs them
		}
	}
	results := make([]*ir.Value, len(outputs))
	for i, ref := range outputs {
		if !c.keras2 && lookup(g.layers, ref.layer).isGraph() {
			ref.index = max(ref.index-1, 0)
		}
		results[i] = g.resolve(ref)
	}
	return results
}

// findFirstNodes relies on every call being used: the least index that names a layer is that of its first call.
func (g graph) findFirstNodes(refs []reference) {
	for _, l := range g.layer.layers {
		for _, ref := range references(l.spec.field("inbound_nodes")) {
			refs = append(append(refs, ref), references(ref.kwargs)...)
		}
	}
	for _, ref := range refs {
		if first, seen := g.firstNode[ref.layer]; !seen || ref.index < first {
			g.firstNode[ref.layer] = ref.index
		}
	}
}

func (g graph) resolve(ref reference) *ir.Value {
	l := lookup(g.layers, ref.layer)
	results, started := g.results[ref.node]
	if !started {
		g.results[ref.node] = nil
		nodes, index := l.spec.field("inbound_nodes").items(), ref.index-g.firstNode[l.name]
		if index < 0 || index >= len(nodes) {
			fail.With("layer %q has no call %d", l.name, ref.index)
		}
		args, kwargs := g.arguments(nodes[index])
		results = g.apply(l, args, kwargs)
		g.results[ref.node] = results
	}
	if ref.result < 0 || ref.result >= len(results) {
		fail.With("layer %q depends on itself, or has no output %d", l.name, ref.result)
	}
	return results[ref.result]
}

func (g graph) arguments(spec value) (args []value, kwargs value) {
	replace := func(part value) (value, bool) {
		ref, ok := asReference(part)
		switch {
		case !ok:
			return part, false
		case ref.layer == legacyConstant:
			return part.items()[2], true
		}
		return value{g.resolve(ref)}, true
	}
	if spec.has("args") {
		return spec.field("args").substitute(replace).items(), spec.field("kwargs").substitute(replace)
	}
	for _, ref := range references(spec) {
		kwargs = ref.kwargs
	}
	first := spec.substitute(replace)
	if items := first.items(); len(items) == 1 {
		first = items[0]
	}
	return []value{first}, kwargs.substitute(replace)
}

// asInput adapts a tensor to an input layer as Keras does: in type, and by a last axis of extent 1.
func (c *call) asInput(input *layer, x *ir.Value) *ir.Value {
	declared, _ := input.inputType(value{}).(ir.TensorType)
	adapted := c.Cast(x, declared.Elem())
	switch rank := declared.Rank(); {
	case x.Rank() == rank+1 && x.Shape()[rank] == 1:
		adapted = c.squeeze(adapted, rank)
	case x.Rank() == rank-1 && declared.Shape()[rank-1] == 1:
		adapted = c.expand(adapted, -1)
	}
	c.masks[adapted] = c.masks[x]
	return adapted
}
