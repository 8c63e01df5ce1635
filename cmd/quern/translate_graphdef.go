package main

import (
	"flag"
	"fmt"
	"io"
	"strings"

	"github.com/quern-ml/quern/internal/format/graphdef"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/opt"
)

func init() {
	translations = append(translations,
		translation{flag: "graphdef-to-mlir", summary: "read a GraphDef, binary or text", reader: graphDefReader},
		translation{flag: "mlir-to-graphdef", summary: "write a GraphDef as text", writer: graphDefWriter},
	)
}

func graphDefReader(flags *flag.FlagSet) func(opt.Source) (*ir.Op, error) {
	inputs := flags.String("tf-input-arrays", "", "the tensors that become arguments, separated by commas")
	types := flags.String("tf-input-data-types", "", "their types, such as DT_FLOAT, separated by commas")
	shapes := flags.String("tf-input-shapes", "", "their shapes, such as 1,28,28, separated by colons")
	outputs := flags.String("tf-output-arrays", "", "the tensors that become results, separated by commas")
	targets := flags.String("tf-control-output-arrays", "", "the nodes that run only for their effects, separated by commas")
	prune := flags.Bool("tf-prune-unused-nodes", false, "keep only what the outputs need")
	flags.Bool("tf-enable-shape-inference-on-import", false, "accepted; run tf-shape-inference for shapes")
	return func(source opt.Source) (*ir.Op, error) {
		entry := graphdef.Entry{Outputs: listed(*outputs), Targets: listed(*targets)}
		graph, err := graphdef.Parse(source.Text)
		if err == nil {
			entry.Inputs, err = feeds(listed(*inputs), listed(*types), *shapes)
		}
		var module *ir.Op
		if err == nil {
			module, err = graphdef.Import(graph, entry, !*prune)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", source.Name, err)
		}
		module.SetAttr(ir.NamedNodes, ir.UnitAttr{})
		return module, nil
	}
}

func listed(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' })
}

func feeds(names, types []string, shapeList string) ([]graphdef.Feed, error) {
	shapes := strings.Split(shapeList, ":")
	if len(types) > 0 && len(types) != len(names) || shapeList != "" && len(shapes) != len(names) {
		return nil, fmt.Errorf("there are %d input arrays, but another number of types or shapes", len(names))
	}
	list := make([]graphdef.Feed, len(names))
	for i, name := range names {
		var elem ir.Type
		if len(types) > 0 {
			if elem = graphdef.ElemNamed(types[i]); elem == nil {
				return nil, fmt.Errorf("%q is not a TensorFlow type", types[i])
			}
		}
		if list[i] = (graphdef.Feed{Tensor: name, Type: ir.Unranked(elem)}); shapeList != "" && shapes[i] != "*" {
			shape, err := parseShape(shapes[i])
			if err != nil {
				return nil, err
			}
			list[i].Type = ir.Tensor(elem, shape...)
		}
	}
	return list, nil
}

func graphDefWriter(flags *flag.FlagSet) func(io.Writer, *ir.Op) error {
	var options graphdef.ExportOptions
	flags.BoolVar(&options.MainInLibrary, "tf-export-entry-func-to-flib", false, "put @main in the function library")
	flags.BoolVar(&options.OriginalNames, "tf-export-original-func-name", false, "name functions by their tf._original_func_name")
	flags.Bool("tf-graph-as-function", false, "accepted; arguments and results are always _Arg and _Retval nodes")
	binary := flags.Bool("binary-graphdef", false, "write the GraphDef in binary form")
	return func(w io.Writer, module *ir.Op) error {
		data, err := graphdef.Export(module, options)
		if err == nil && !*binary {
			data, err = graphdef.ToText(data)
		}
		if err == nil {
			_, err = w.Write(data)
		}
		return err
	}
}
