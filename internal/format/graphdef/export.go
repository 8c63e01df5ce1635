package graphdef

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/dialect/tfexecutor"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/format/wire"
	"github.com/quern-ml/quern/internal/ir"
)

// ExportOptions control Export.
type ExportOptions struct {
	// MainInLibrary makes @main a function like any other, and leaves the graph empty.
	MainInLibrary bool
	// OriginalNames gives functions the names in their tf._original_func_name.
	OriginalNames bool
}

// Export returns a module of tf ops as a binary GraphDef: @main is the graph, and the other functions are its library.
func Export(module *ir.Op, options ExportOptions) (data wire.Message, err error) {
	err = fail.Catch(func() {
		if main := module.Resolve("main"); !options.MainInLibrary && (main == nil || main.Body() == nil) {
			fail.With("entry function `main` must be present")
		}
		renamed := map[string]string{}
		for _, fn := range ir.Funcs(module) {
			if original := fn.Str("tf._original_func_name"); options.OriginalNames && original != "" {
				renamed[fn.Symbol()] = original
			}
		}
		var library wire.Message
		for _, fn := range ir.Funcs(module) {
			e := exporter{fn: fn, renamed: renamed, taken: map[string]int{}, refs: map[*ir.Value]string{}, owners: nameOwners(fn)}
			if e.inFunction = fn.Symbol() != "main" || options.MainInLibrary; e.inFunction {
				library = library.With(libraryFunction, e.function())
			} else {
				data = e.graph()
			}
		}
		data = data.With(graphLibrary, library)
		if versions, ok := module.Attr("tf.versions").(ir.DictAttr); ok {
			producer, _ := versions.Get("producer").(ir.IntAttr)
			consumer, _ := versions.Get("min_consumer").(ir.IntAttr)
			data = data.With(graphVersions, wire.Message{}.WithInt(1, int(producer.Value)).WithInt(2, int(consumer.Value)))
		}
	})
	return data, err
}

// exporter writes one function.
type exporter struct {
	fn         *ir.Op
	inFunction bool
	renamed    map[string]string
	taken      map[string]int       // the next suffix for each name in use
	refs       map[*ir.Value]string // how an input refers to each value
	owners     map[string]*ir.Op
	nodes      []*outNode
	targets    []*ir.Value // control tokens that the function waits for
}

// outNode is a node whose inputs are not yet spelled, since a loop refers to nodes that come later.
type outNode struct {
	name, kind string
	op         *ir.Op
	inputs     []*ir.Value
	after      []string
	attrs      ir.Attrs
}

var notInNames = regexp.MustCompile(`[^A-Za-z0-9_./>-]`)

func (e *exporter) unique(name string) string {
	name, _, _ = strings.Cut(name, "@")
	name = notInNames.ReplaceAllString(name, ".")
	for base := name; e.taken[name] > 0; e.taken[base]++ {
		name = base + "_node_" + strconv.Itoa(e.taken[base])
	}
	e.taken[name] = 1
	return name
}

// nameOwners returns the last op that has each name. When a pass turns one node into several, that is the one that stands for it.
func nameOwners(fn *ir.Op) map[string]*ir.Op {
	owners := map[string]*ir.Op{}
	fn.Walk(func(op *ir.Op) {
		if len(op.Regions()) == 0 && !op.Has(ir.Terminator) && !op.Is(tfexecutor.Sink) {
			owners[op.Loc.Name] = op
		}
	})
	return owners
}

func (e *exporter) nameOf(op *ir.Op) string {
	if name := op.Loc.Name; name != "" && e.owners[name] != op {
		return e.unique(name + "/" + op.Name())
	}
	return e.unique(cmp.Or(op.Loc.Name, op.Name()))
}

// portNames returns a name for each of a function's "inputs" or "outputs".
func (e *exporter) portNames(side string, count int) []string {
	given, names := tf.TensorNames(e.fn, side), make([]string, count)
	for i := range names {
		if names[i] = side[:len(side)-1] + strconv.Itoa(i); len(given) == count {
			names[i] = ParseEdge(given[i]).Node
		}
		names[i] = e.unique(names[i])
	}
	return names
}

func (e *exporter) graph() (data wire.Message) {
	body := e.fn.Body()
	inputs, outputs := e.portNames("inputs", len(body.Args())), e.portNames("outputs", len(body.Last().Operands()))
	for i, arg := range body.Args() {
		e.refs[arg] = inputs[i]
		e.nodes = append(e.nodes, &outNode{name: inputs[i], kind: "_Arg", attrs: portAttrs(arg, i, e.fn.ArgAttrs(i))})
		if arg.Rank() >= 0 {
			e.nodes[i].attrs["_output_shapes"] = ir.ArrayAttr{tf.ShapeAttr(arg.Tensor())}
		}
	}
	e.block(body, nil)
	for i, v := range body.Last().Operands() {
		e.nodes = append(e.nodes, &outNode{name: outputs[i], kind: "_Retval", inputs: []*ir.Value{v}, attrs: portAttrs(v, i, e.fn.ResultAttrs(i))})
	}
	for _, node := range e.nodes {
		data = data.With(graphNode, e.encode(node))
	}
	return data
}

func portAttrs(v *ir.Value, index int, own ir.DictAttr) ir.Attrs {
	attrs := tfAttrs(own)
	attrs["T"], attrs["index"] = ir.TypeAttr{Type: v.Type}, ir.I64Attr(index)
	return attrs
}

// tfAttrs returns the attributes of a function or its ports that belong to TensorFlow, without their prefix.
func tfAttrs(dict ir.DictAttr) ir.Attrs {
	attrs := ir.Attrs{}
	for _, attr := range dict {
		if name, ok := strings.CutPrefix(attr.Name, "tf."); ok && attr.Name != tf.EntryFunction && name != "signature.is_stateful" {
			attrs[name] = attr.Value
		}
	}
	return attrs
}

func (e *exporter) function() (data wire.Message) {
	body := e.fn.Body()
	inputs, outputs := e.portNames("inputs", len(body.Args())), e.portNames("outputs", len(body.Last().Operands()))
	signature := wire.Message{}.WithString(signatureName, cmp.Or(e.renamed[e.fn.Symbol()], e.fn.Symbol()))
	for i, arg := range body.Args() {
		e.refs[arg] = inputs[i]
		signature = signature.With(signatureInput, wire.Message{}.WithString(argName, inputs[i]).WithInt(argType, typeNumber(arg.Type)))
	}
	effects := e.block(body, nil)
	for _, node := range e.nodes {
		data = data.With(functionNode, e.encode(node))
	}
	for i, v := range body.Last().Operands() {
		signature = signature.With(signatureOutput, wire.Message{}.WithString(argName, outputs[i]).WithInt(argType, typeNumber(v.Type)))
		data = data.WithEntry(functionRet, outputs[i], []byte(e.refs[v]))
	}
	for _, token := range e.targets {
		effects = append(effects, e.refs[token])
	}
	if e.fn.Bool("tf.signature.is_stateful") || len(effects) > 0 {
		signature = signature.WithInt(signatureStateful, 1)
	}
	for _, control := range slices.Compact(slices.Sorted(slices.Values(effects))) {
		signature, data = signature.WithString(signatureControlOutput, control[1:]), data.WithEntry(functionControlRet, control[1:], []byte(control[1:]))
	}
	for _, attr := range tfAttrs(e.fn.Attrs).Dict() {
		data = data.WithEntry(functionAttr, attr.Name, encodeValue(attr.Value, e.renamed))
	}
	return data.With(functionSignature, signature)
}

// block adds the nodes for a list of ops that first wait for the tokens. Side effects stay in order, and it returns an edge from the last.
func (e *exporter) block(block *ir.Block, tokens []*ir.Value) (effects []string) {
	for op := block.First(); op != block.Last(); op = op.Next() {
		switch {
		case op.Is(tfexecutor.Graph):
			e.block(op.Body(), nil)
			data, controls := tfexecutor.Split(op.Body().Last().Operands())
			e.alias(op, data)
			e.targets = append(e.targets, controls...)
		case op.Is(tfexecutor.Island):
			e.island(op)
		case op.Is(tfexecutor.Sink):
			i := slices.IndexFunc(e.nodes, func(n *outNode) bool { return n.op == op.Operand(0).Op() })
			node := e.nodes[i]
			node.inputs, e.nodes = op.Operands()[1:], append(slices.Delete(e.nodes, i, i+1), node)
		default:
			node := e.node(op, tokens)
			if op.Def.Dialect() != "tf_executor" && !op.Has(ir.Pure) {
				node.after, effects = effects, []string{"^" + node.name}
			}
		}
	}
	return effects
}

func (e *exporter) alias(op *ir.Op, values []*ir.Value) {
	for i, v := range values {
		e.refs[op.Result(i)] = e.refs[v]
	}
}

func (e *exporter) island(island *ir.Op) {
	first := len(e.nodes)
	e.block(island.Body(), island.Operands())
	e.alias(island, island.Body().Last().Operands())
	if inner := e.nodes[first:]; len(inner) != 1 {
		name := island.Loc.Name
		if name == "" || e.owners[name] != nil {
			name = "NoOp"
		}
		end := &outNode{name: e.unique(name), kind: "NoOp", inputs: island.Operands()}
		for _, node := range inner {
			end.after = append(end.after, "^"+node.name)
		}
		e.nodes = append(e.nodes, end)
	}
	e.refs[tfexecutor.ControlOf(island)] = "^" + e.nodes[len(e.nodes)-1].name
}

func (e *exporter) node(op *ir.Op, tokens []*ir.Value) *outNode {
	kind, attrs := nodeForm(op)
	node := &outNode{name: e.nameOf(op), op: op, inputs: append(op.Operands(), tokens...), attrs: attrs}
	if node.kind = kind; op.Is("tf.LegacyCall", "func.call") {
		node.kind = cmp.Or(e.renamed[kind], kind)
	}
	var ports []string
	if e.inFunction {
		ports = outputPorts(op)
	}
	for i, v := range op.Results() {
		switch {
		case v.Type == tfexecutor.Control:
			e.refs[v] = "^" + node.name
		case e.inFunction && i < len(ports):
			e.refs[v] = fmt.Sprintf("%s:%s:%d", node.name, ports[i], i-slices.Index(ports, ports[i]))
		case i > 0:
			e.refs[v] = node.name + ":" + strconv.Itoa(i)
		default:
			e.refs[v] = node.name
		}
	}
	e.nodes = append(e.nodes, node)
	return node
}

func (e *exporter) encode(node *outNode) wire.Message {
	m := wire.Message{}.WithString(nodeName, node.name).WithString(nodeOp, node.kind)
	for _, v := range node.inputs {
		m = m.WithString(nodeInput, e.refs[v])
	}
	for _, edge := range node.after {
		m = m.WithString(nodeInput, edge)
	}
	for _, attr := range node.attrs.Dict() {
		if device, ok := attr.Value.(ir.StringAttr); !ok || attr.Name != "device" {
			m = m.WithEntry(nodeAttr, attr.Name, encodeValue(attr.Value, e.renamed))
		} else if device != "" {
			m = m.WithString(nodeDevice, string(device))
		}
	}
	return m
}
