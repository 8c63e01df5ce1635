package savedmodel

import (
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/format/graphdef"
	"github.com/quern-ml/quern/tensor"
)

// source says where in the checkpoint a variable's value is.
type source struct{ key, slice string }

// restoreTrace follows the graph's restore op, without running it, to learn which stored tensor each variable gets.
type restoreTrace struct {
	graph   *graphdef.Graph
	sources map[*graphdef.Node]source
	lists   map[*graphdef.Node][]string
	visited map[*graphdef.Node]bool
}

func traceRestore(graph *graphdef.Graph, op string) map[*graphdef.Node]source {
	t := restoreTrace{graph, map[*graphdef.Node]source{}, map[*graphdef.Node][]string{}, map[*graphdef.Node]bool{}}
	t.visit(&graph.Body, graph.Node(op), graph.Node)
	return t.sources
}

// visit looks at a node and all that it needs. variable returns the node that one of the body's inputs stands for.
func (t *restoreTrace) visit(body *graphdef.Body, node *graphdef.Node, variable func(string) *graphdef.Node) {
	if node == nil || t.visited[node] {
		return
	}
	t.visited[node] = true
	inputs := node.Inputs()
	switch node.Op() {
	case "Assign", "AssignVariableOp":
		if len(inputs) >= 2 {
			t.assign(body, variable(inputs[0]), inputs[1])
		}
		return
	case "StatefulPartitionedCall", "PartitionedCall":
		if fn := t.graph.Function(node.Attr("f").Func()); fn != nil {
			passed := map[string]*graphdef.Node{}
			for i, arg := range fn.Args() {
				if i < len(inputs) {
					passed[arg] = variable(inputs[i])
				}
			}
			for _, inner := range fn.Body().Nodes {
				t.visit(fn.Body(), inner, func(input string) *graphdef.Node { return passed[input] })
			}
		}
		return
	}
	if body == &t.graph.Body {
		for _, input := range inputs {
			t.visit(body, body.Node(input), variable)
		}
	}
}

func (t *restoreTrace) assign(body *graphdef.Body, variable *graphdef.Node, value string) {
	for range body.Nodes {
		node := body.Node(value)
		if node == nil || variable == nil {
			return
		}
		switch inputs := node.Inputs(); {
		case node.Op() == "Identity" && len(inputs) > 0:
			value = inputs[0]
		case node.Op() == "RestoreV2" && len(inputs) >= 3:
			keys, slices, i := t.list(body.Node(inputs[1])), t.list(body.Node(inputs[2])), graphdef.ParseEdge(value).Index
			require(i >= 0 && i < len(keys) && i < len(slices))
			t.sources[variable] = source{keys[i], slices[i]}
			return
		default:
			return
		}
	}
}

func (t *restoreTrace) list(node *graphdef.Node) []string {
	if t.lists[node] == nil {
		if node == nil || node.Op() != "Const" {
			fail.With("the names of the checkpoint's tensors are not constant")
		}
		dense := node.Attr("value").Tensor()
		require(dense.Stored().DType() == tensor.String && dense.Type().Shape().Len() <= 1<<24)
		t.lists[node] = tensor.Data[string](dense.Tensor())
	}
	return t.lists[node]
}
