package savedmodel

import (
	"path/filepath"
	"strconv"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/format/graphdef"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// The columns of a vocabulary file that are not columns.
const wholeLine, lineNumber = -2, -1

// initializer imports the op that fills the model's lookup tables, if the signatures use any.
func (r *reader) initializer() {
	tables := false
	r.Module.Walk(func(op *ir.Op) { tables = tables || op.Is("tf.HashTableV2") })
	if !tables {
		return
	}
	entry := graphdef.Entry{Name: "initialize"}
	for name, def := range r.meta.Entries(metaSignatures) {
		if name == initSignature {
			for _, out := range ports(def, true) {
				entry.Targets = append(entry.Targets, out.Tensor)
			}
		}
	}
	for name, collection := range r.meta.Entries(metaCollections) {
		if name == "saved_model_main_op" || name == "legacy_init_op" || name == "table_initializer" {
			for node := range collection.Get(1).Data.All(1) {
				entry.Targets = append(entry.Targets, node.String())
			}
		}
	}
	r.Constants = map[string]*tensor.Tensor{}
	for asset := range r.meta.All(metaAssets) {
		node := graphdef.ParseEdge(asset.Data.Get(1).Data.Get(infoName).String()).Node
		r.Constants[node] = tensor.Scalar(asset.Data.Get(2).String())
	}
	r.bypassAssetVariables()
	fn := r.Entry(entry)
	fn.SetAttr(tf.EntryFunction, nil)
	tf.MarkInitializer(fn)
	r.Module.Walk(func(op *ir.Op) {
		// A table with no name of its own goes by its node's.
		if op.Is("tf.HashTableV2") && op.Str("shared_name") == "" {
			op.SetAttr("shared_name", ir.StringAttr(op.Loc.Name))
		}
	})
}

// bypassAssetVariables gives an asset's name to the readers of the variable in which TensorFlow 2 keeps it.
func (r *reader) bypassAssetVariables() {
	held := map[string]*tensor.Tensor{}
	for _, node := range r.graph.Nodes {
		if inputs := node.Inputs(); node.Op() == "AssignVariableOp" && len(inputs) > 1 && r.Constants[inputs[1]] != nil {
			held[inputs[0]], r.Constants[node.Name] = r.Constants[inputs[1]], r.Constants[inputs[1]]
		}
	}
	for _, node := range r.graph.Nodes {
		if inputs := node.Inputs(); node.Op() == "ReadVariableOp" && len(inputs) > 0 && held[inputs[0]] != nil {
			r.Constants[node.Name] = held[inputs[0]]
		}
	}
}

// ImportVocabularies replaces each op that fills a table from a text file by one that holds the file's contents.
// It reads only from the model's assets folder, and needs the module's calls inlined.
func ImportVocabularies(module *ir.Op, dir string, open Opener) error {
	return fail.Catch(func() {
		module.Walk(func(op *ir.Op) {
			if !op.Is("tf.InitializeTableFromTextFileV2") || op.Operand(0).From("tf.HashTableV2") == nil {
				return
			}
			name := op.Operand(1).Const()
			if name == nil || name.DType() != tensor.String || name.Len() != 1 {
				return
			}
			file := filepath.Base(tensor.Data[string](name)[0])
			text, err := open(filepath.Join(dir, "assets", file))
			fail.On(err)
			var lines []string
			for line := range strings.Lines(string(text)) {
				lines = append(lines, strings.TrimRight(line, "\r\n"))
			}
			if size := op.Int("vocab_size"); size > 0 && size < len(lines) {
				lines = lines[:size]
			}
			b := ir.Before(op)
			keys, values := column(op, "key", file, lines), column(op, "value", file, lines)
			b.Op("tf.LookupTableImportV2", nil, nil, op.Operand(0), tf.Const(b, keys), tf.Const(b, values))
			op.Erase()
		})
	})
}

func column(op *ir.Op, role, file string, lines []string) *tensor.Tensor {
	elem, _ := op.Operand(0).Op().Attr(role + "_dtype").(ir.TypeAttr)
	dtype, index := ir.DTypeOf(elem.Type), op.Int(role+"_index")
	require(dtype != tensor.Invalid && index >= wholeLine)
	values := tensor.New(dtype, len(lines))
	for i, text := range lines {
		if index == lineNumber {
			text = strconv.Itoa(i + op.Int("offset"))
		} else if index != wholeLine {
			fields := strings.Split(text, op.Str("delimiter"))
			if index >= len(fields) {
				fail.With("assets/%s:%d: the line has no column %d", file, i+1, index)
			}
			text = fields[index]
		}
		if dtype == tensor.String {
			tensor.Data[string](values)[i] = text
		} else if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			values.SetInt(i, n)
		} else if x, err := strconv.ParseFloat(text, 64); err == nil && dtype.IsFloat() {
			values.SetFloat(i, x)
		} else {
			fail.With("assets/%s:%d: %q is not a number", file, i+1, text)
		}
	}
	return values
}
