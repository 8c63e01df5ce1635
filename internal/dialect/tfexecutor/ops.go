// Package tfexecutor declares the dialect that models TensorFlow's dataflow executor: a graph of islands, with control edges.
//
// Every node takes any number of control tokens after its data operands, and gives one as its last result.
package tfexecutor

import "github.com/quern-ml/quern/internal/ir"

// The ops.
const (
	Graph          = "tf_executor.graph"
	Fetch          = "tf_executor.fetch"
	Island         = "tf_executor.island"
	Yield          = "tf_executor.yield"
	Switch         = "tf_executor.Switch"
	SwitchN        = "tf_executor._SwitchN"
	Merge          = "tf_executor.Merge"
	Enter          = "tf_executor.Enter"
	Exit           = "tf_executor.Exit"
	Source         = "tf_executor.NextIteration.Source"
	Sink           = "tf_executor.NextIteration.Sink"
	LoopCond       = "tf_executor.LoopCond"
	ControlTrigger = "tf_executor.ControlTrigger"
)

// The types of a control edge, and of the link between the two halves of a NextIteration.
var (
	Control = ir.Named("!tf_executor.control")
	Token   = ir.Named("!tf_executor.token")
)

func init() {
	const terminator = "{{ $fetches : <types>}}<attrs>"
	ir.Register(
		ir.OpDef{Name: Graph, Results: "results...", Regions: 1, Syntax: " <body><attrs>", Hooks: ir.Hooks{"body": graphBody}, Verify: verifyGraph},
		ir.OpDef{Name: Fetch, Operands: "fetches...", Traits: ir.Terminator, Syntax: terminator, Verify: parentIs(Graph)},
		ir.OpDef{
			Name: Island, Operands: "controlInputs...", Results: "outputs... control", Regions: 1, Traits: ir.HoldsConstants,
			Syntax: "<island>", Hooks: ir.Hooks{"island": IslandHook("wraps", Yield, Control)}, Verify: node(verifyIsland),
		},
		ir.OpDef{Name: Yield, Operands: "fetches...", Traits: ir.Terminator, Syntax: terminator, Verify: parentIs(Island)},
		ir.OpDef{
			Name: Switch, Operands: "data predicate controlInputs...", Results: "falseOutput trueOutput control",
			Syntax: " <operands> : <short><attrs>", Hooks: shortTypes(switchTypes), Verify: node(dataCount(2)),
		},
		ir.OpDef{
			Name: SwitchN, Operands: "data index controlInputs...", Results: "outputs... control", Attrs: []ir.AttrDef{{Name: "num_outs"}},
			Syntax: " $data, $index of $num_outs:count{{ ($controlInputs)}} : <short><attrs>", Hooks: switchNHooks(), Verify: node(verifySwitchN),
		},
		ir.OpDef{
			Name: Merge, Operands: "inputs_and_control...", Results: "output value_index control",
			Syntax: " <operands> : <short><attrs>", Hooks: shortTypes(mergeTypes), Verify: node(verifyMerge),
		},
		ir.OpDef{
			Name: Enter, Operands: "data controlInputs...", Results: "output control",
			Attrs:  []ir.AttrDef{{Name: "frame_name"}, {Name: "is_constant", Default: ir.BoolAttr(false)}, {Name: "parallel_iterations", Default: ir.I64Attr(defaultIterations)}},
			Syntax: " <operands> frame $frame_name:quoted<frame> : <short><attrs>", Hooks: enterHooks(), Verify: node(dataCount(1)),
		},
		ir.OpDef{Name: Source, Results: "output token control", Syntax: " : <short><attrs>", Hooks: shortTypes(sourceTypes), Verify: node(verifySource)},
		ir.OpDef{
			Name: Sink, Operands: "token input controlInputs...",
			Syntax: "[$token] $input{{, $controlInputs}} : <short><attrs>", Hooks: shortTypes(sinkTypes), Verify: node(verifySink),
		},
		ir.OpDef{
			Name: Exit, Operands: "data controlInputs...", Results: "output control",
			Syntax: " <operands> : <short><attrs>", Hooks: shortTypes(passTypes), Verify: node(dataCount(1)),
		},
		ir.OpDef{
			Name: LoopCond, Operands: "input controlInputs...", Results: "output control",
			Syntax: " <operands> : <short><attrs>", Hooks: shortTypes(passTypes), Verify: node(dataCount(1)),
		},
		ir.OpDef{
			Name: ControlTrigger, Operands: "controlInputs...", Results: "control",
			Syntax: " <controls><attrs>", Hooks: ir.Hooks{"controls": onlyControls}, Verify: node(dataCount(0)),
		},
	)
}

// Split separates values into the data that leads them and the control tokens that follow.
func Split(values []*ir.Value) (data, controls []*ir.Value) {
	n := len(values)
	for n > 0 && values[n-1].Type == Control {
		n--
	}
	return values[:n:n], values[n:]
}

// ControlOf returns the token that a node gives once it has run.
func ControlOf(node *ir.Op) *ir.Value { return node.Result(len(node.Results()) - 1) }

// Wrapped returns the one op of an island that yields just that op's results, or nil.
func Wrapped(island *ir.Op) *ir.Op {
	if !island.Is(Island) {
		return nil
	}
	return wrapped(island)
}

// Wrap moves op into a new island at the builder's point, which waits for the controls and takes over op's uses.
func Wrap(b *ir.Builder, op *ir.Op, controls ...*ir.Value) *ir.Op {
	island := b.Insert(ir.NewOp(Island, op.Loc, controls, append(ir.TypesOf(op.Results()), Control), nil))
	for i, result := range op.Results() {
		result.ReplaceUses(island.Result(i))
	}
	body := island.AddRegion().AddBlock()
	body.Append(op)
	body.Append(ir.NewOp(Yield, op.Loc, op.Results(), nil, nil))
	return island
}

// GraphOf returns the graph that is the whole body of a function, or nil.
func GraphOf(fn *ir.Op) *ir.Op {
	if body := fn.Body(); body != nil && body.First().Is(Graph) && body.First().Next() == body.Last() {
		return body.First()
	}
	return nil
}
