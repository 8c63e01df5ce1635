// Package savedmodel reads TensorFlow's SavedModel folders, from TensorFlow 1 and 2.
package savedmodel

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/format/graphdef"
	"github.com/quern-ml/quern/internal/format/wire"
	"github.com/quern-ml/quern/internal/ir"
)

// Field numbers, by message.
const (
	modelVersion, modelMetaGraph = 1, 2

	metaInfo, metaGraph, metaSaver, metaCollections, metaSignatures, metaAssets = 1, 2, 3, 4, 5, 6

	infoTags, saverRestoreOp = 4, 3
)

// Opener returns a file's contents, which the module's constants go on sharing.
type Opener func(path string) ([]byte, error)

// Options choose what to read.
type Options struct {
	// Tags choose the graph. With none it is the only one, or else the one tagged "serve".
	Tags []string
	// Signatures are the ones to read; all of them if it is empty.
	Signatures []string
	// Inputs and Outputs, if set, take the place of the first signature's own. Each is a name in it or a tensor of the graph.
	Inputs, Outputs []string
	// Extra names tensors that become inputs too, if the graph has them.
	Extra []string
}

type reader struct {
	graphdef.Importer
	open    Opener
	dir     string
	meta    wire.Message
	graph   *graphdef.Graph
	bundle  *bundle
	sources map[*graphdef.Node]source
	globals map[*graphdef.Node]*ir.Op
}

// Is reports whether data starts like the saved_model.pb or saved_model.pbtxt in a SavedModel's folder.
func Is(data []byte) bool {
	return bytes.HasPrefix(data, wire.Message{}.WithInt(modelVersion, 1)) && len(data) > 2 && data[2] == modelMetaGraph<<3|2 ||
		bytes.HasPrefix(data, []byte("saved_model_schema_version"))
}

// Read returns a module with a function for each signature and a global tensor for each variable that they use.
func Read(dir string, open Opener, options Options) (_ *ir.Op, err error) {
	data, err := open(filepath.Join(dir, "saved_model.pb"))
	if errors.Is(err, fs.ErrNotExist) {
		if data, err = open(filepath.Join(dir, "saved_model.pbtxt")); errors.Is(err, fs.ErrNotExist) {
			return nil, errors.New("the folder is not a SavedModel: it has no saved_model.pb")
		} else if err == nil {
			data, err = graphdef.FromText("SavedModel", data)
		}
	}
	if err != nil {
		return nil, err
	}
	r := &reader{open: open, dir: dir, globals: map[*graphdef.Node]*ir.Op{}}
	if err := fail.Catch(func() {
		r.meta = chooseGraph(data, options.Tags)
		r.graph = graphdef.Decode(r.meta.Get(metaGraph).Data)
	}); errors.Is(err, wire.ErrDamaged) {
		return nil, errors.New("saved_model.pb is cut short or damaged")
	} else if err != nil {
		return nil, err
	}
	r.Importer = graphdef.Importer{Graph: r.graph, Module: ir.NewModule(), Variable: r.variable}
	r.Module.SetAttr(tf.Semantics, ir.UnitAttr{})
	defer func() {
		if r.bundle != nil {
			err = cmp.Or(r.bundle.verify(), err)
		}
	}()
	return r.Module, fail.Catch(func() { r.read(options) })
}

func chooseGraph(model wire.Message, wanted []string) wire.Message {
	var offered []string
	graphs := slices.Collect(model.All(modelMetaGraph))
	require(len(graphs) > 0)
	if len(wanted) == 0 && len(graphs) == 1 {
		return graphs[0].Data
	} else if len(wanted) == 0 {
		wanted = []string{"serve"}
	}
	wanted = slices.Compact(slices.Sorted(slices.Values(wanted)))
	for _, graph := range graphs {
		var tags []string
		for tag := range graph.Data.Get(metaInfo).Data.All(infoTags) {
			tags = append(tags, tag.String())
		}
		if slices.Sort(tags); slices.Equal(tags, wanted) {
			return graph.Data
		}
		offered = append(offered, strconv.Quote(strings.Join(tags, ",")))
	}
	fail.With("no graph has the tags %q; the model has %s", strings.Join(wanted, ","), strings.Join(offered, " and "))
	return nil
}

func (r *reader) read(options Options) {
	var signatures []*signature
	if len(options.Outputs) > 0 && r.meta.Get(metaSignatures).Number == 0 {
		signatures = []*signature{{names: []string{defaultSignature}}}
	} else {
		signatures = r.signatures(options.Signatures)
	}
	if s := signatures[0]; len(options.Inputs)+len(options.Outputs) > 0 {
		if signatures = signatures[:1]; len(options.Inputs) > 0 {
			s.inputs = choose(s.inputs, options.Inputs)
		}
		if len(options.Outputs) > 0 {
			s.outputs = choose(s.outputs, options.Outputs)
		}
	}
	for i, s := range signatures {
		for _, name := range options.Extra {
			if r.graph.Node(name) != nil && !slices.ContainsFunc(s.inputs, func(p port) bool { return p.is(name) }) {
				s.inputs = append(s.inputs, port{name, graphdef.Feed{Tensor: name}})
			}
		}
		name := "main"
		if i > 0 {
			name = "signature_" + s.names[0]
		}
		r.export(name, s)
	}
	r.initializer()
}

func (p port) is(name string) bool {
	return p.key == name || graphdef.ParseEdge(p.Tensor) == graphdef.ParseEdge(name)
}

func choose(ports []port, names []string) (chosen []port) {
	for _, name := range names {
		if i := slices.IndexFunc(ports, func(p port) bool { return p.is(name) }); i >= 0 {
			chosen = append(chosen, ports[i])
		} else {
			chosen = append(chosen, port{name, graphdef.Feed{Tensor: name}})
		}
	}
	return chosen
}

func (r *reader) export(name string, s *signature) {
	entry := graphdef.Entry{Name: name}
	for _, in := range s.inputs {
		entry.Inputs = append(entry.Inputs, in.Feed)
	}
	var outputs []string
	var results []ir.DictAttr
	for _, out := range s.outputs {
		entry.Outputs, outputs = append(entry.Outputs, out.Tensor), append(outputs, out.key)
		results = append(results, tf.KeyAttrs(out.key))
	}
	fn := r.Entry(entry)
	inputs := tf.TensorNames(fn, "inputs")
	args := make([]ir.DictAttr, len(fn.Body().Args()))
	for i := range args {
		if i < len(s.inputs) {
			inputs[i] = s.inputs[i].key
		}
		if args[i] = fn.ArgAttrs(i); i < len(inputs) {
			args[i] = tf.KeyAttrs(inputs[i])
		}
	}
	var exported ir.ArrayAttr
	for _, name := range s.names {
		exported = append(exported, ir.StringAttr(name))
	}
	tf.SetTensorNames(fn, "inputs", inputs)
	tf.SetTensorNames(fn, "outputs", outputs)
	fn.SetAttr("arg_attrs", ir.AttrsList(args))
	fn.SetAttr("res_attrs", ir.AttrsList(results))
	fn.SetAttr(tf.ExportedNames, exported)
}

// variable returns the global tensor for a variable's node. All start as mutable; a pass finds those that are not.
func (r *reader) variable(node *graphdef.Node) *ir.Op {
	if global := r.globals[node]; global != nil {
		return global
	}
	if r.sources == nil {
		r.sources = traceRestore(r.graph, r.meta.Get(metaSaver).Data.Get(saverRestoreOp).String())
	}
	from, ok := r.sources[node]
	if !ok {
		fail.With("the model does not save the value of the variable %q", node.Name)
	}
	if r.bundle == nil {
		r.bundle = openBundle(r.open, filepath.Join(r.dir, "variables", "variables"))
	}
	value, declared := ir.Dense(r.bundle.tensor(from.key, from.slice)), node.VariableType()
	if ir.DTypeOf(declared) != ir.DTypeOf(value.Type()) || declared.Static() && declared.Rank() > 0 && !declared.Shape().Equal(value.Type().Shape()) {
		fail.With("the variable %q is %v, but the checkpoint holds %v", node.Name, declared, value.Type())
	}
	if declared.Static() {
		declared = value.Type()
	}
	b := ir.AtStart(r.Module.Body())
	b.Loc.Name = node.Name
	r.globals[node] = b.Op(tf.GlobalTensor, nil, ir.Attrs{
		"sym_name": ir.StringAttr(node.Name + ":0"), "is_mutable": ir.UnitAttr{}, "type": ir.TypeAttr{Type: declared}, "value": value,
	})
	return r.globals[node]
}
