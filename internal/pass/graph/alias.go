package graph

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/dialect/tfdevice"
	"github.com/quern-ml/quern/internal/dialect/tfexecutor"
	"github.com/quern-ml/quern/internal/ir"
)

// resource is a piece of state, known by its shared name or else by the handle that first stands for it.
// The zero resource is any resource. As in TensorFlow, a function's arguments are taken to be distinct.
type resource struct {
	name   string
	handle *ir.Value
}

var anyResource resource

// fresh reports whether each run of the function makes the resource anew.
func (r resource) fresh() bool { return r.handle != nil && r.handle.Op() != nil }

// analysis answers which resources a handle may stand for, and what an op does to them.
// It remembers its answers, so it must not be used across a change that would alter them.
type analysis struct {
	symbols  map[string]*ir.Op
	origins  map[*ir.Value][]*ir.Value
	accesses map[*ir.Op][]access // of functions
}

func analyze(module *ir.Op) *analysis {
	return &analysis{ir.Symbols(module), map[*ir.Value][]*ir.Value{}, map[*ir.Op][]access{}}
}

// call is a function that an op runs, with the values that it passes.
type call struct {
	fn   *ir.Op
	args []*ir.Value
}

// calls returns the functions that op runs, and false if op is no call or one of them has no fitting body.
func (a *analysis) calls(op *ir.Op) ([]call, bool) {
	var names []string
	args := op.Operands()
	switch {
	case tf.Callee(op) != "":
		names = []string{tf.Callee(op)}
	case op.Is(tfdevice.ClusterFunc, tfdevice.LaunchFunc):
		names = []string{op.Str("func")}
	case op.Is("tf.While"):
		names = []string{op.Str("body"), op.Str("cond")}
	case op.Is("tf.If", "tf.Case"):
		names, _ = tf.Callees(op)
		args = args[1:]
	}
	var calls []call
	for _, name := range names {
		fn := a.symbols[name]
		if !fn.Is(ir.FuncOp) || len(fn.Region(0).Blocks()) != 1 || len(fn.Body().Args()) != len(args) {
			return nil, false
		}
		calls = append(calls, call{fn, args})
	}
	return calls, calls != nil
}

// resources returns what a handle may stand for.
func (a *analysis) resources(handle *ir.Value) []resource {
	var all []resource
	for _, origin := range a.originsOf(handle) {
		all = appendNew(all, resourceAt(origin))
	}
	return all
}

func resourceAt(origin *ir.Value) resource {
	if origin == nil {
		return anyResource
	}
	op := origin.Op()
	if op == nil {
		if id := origin.Block().Parent().ArgAttrs(origin.Index()).Get("tf._resource_arg_unique_id"); id != nil {
			return resource{name: "argument " + ir.AttrString(id)}
		}
		return resource{handle: origin}
	}
	if op.Is(sharedResources...) && op.Str("shared_name") != anonymous {
		return resource{name: op.Name() + "/" + op.Str("container") + "/" + op.Str("shared_name")}
	}
	return resource{handle: origin}
}

// anonymous is the shared name with which TensorFlow asks for a resource that is not shared.
const anonymous = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"

var (
	sharedResources = []string{"tf.VarHandleOp", "tf.HashTableV2", "tf.MutableHashTableV2", "tf.MutableHashTableOfTensorsV2", "tf.MutableDenseHashTableV2", "tf.IteratorV2"}
	freshResources  = []string{"tf.StackV2", "tf.TensorArrayV3", "tf.AnonymousIterator", "tf.AnonymousIteratorV2", "tf.AnonymousIteratorV3"}
)

// originsOf returns the function arguments and the results of allocations that a handle may be; nil stands for one that cannot be traced.
func (a *analysis) originsOf(handle *ir.Value) []*ir.Value {
	if origins, ok := a.origins[handle]; ok {
		return origins
	}
	a.origins[handle] = []*ir.Value{nil} // the answer for a handle that recursion leads back to
	var origins []*ir.Value
	for _, source := range a.sources(handle) {
		if source == nil || source == handle {
			origins = appendNew(origins, source)
		} else {
			origins = appendNew(origins, a.originsOf(source)...)
		}
	}
	a.origins[handle] = origins
	return origins
}

// sources goes one step back from a handle. It returns the handle itself if that is an origin.
func (a *analysis) sources(v *ir.Value) []*ir.Value {
	op, i := v.Op(), v.Index()
	switch {
	case op == nil:
		return a.argSources(v)
	case op.Is(sharedResources...), op.Is(freshResources...):
		return []*ir.Value{v}
	case op.Is("tf.Identity", "tf.IdentityN", "tf.Cast", "tf.StopGradient", tfexecutor.Enter) && i < len(op.Operands()):
		return op.Operands()[i : i+1]
	case op.Is("tf.TPUReplicatedInput", "tf.TPUPartitionedInput", "tf.TPUPartitionedInputV2"):
		return op.Operands()
	case op.Is("tf.WhileRegion") && op.Region(1).Entry() != nil && i < len(op.Region(1).Entry().Args()):
		return op.Region(1).Entry().Args()[i : i+1]
	case op.Is(tfexecutor.Graph, tfexecutor.Island, tfdevice.Launch, tfdevice.Cluster, "tf.IfRegion", "tf.CaseRegion"):
		var sources []*ir.Value
		for _, region := range op.Regions() {
			sources = append(sources, yielded(region.Entry(), i))
		}
		return sources
	}
	return a.resultSources(op, i)
}

func (a *analysis) resultSources(op *ir.Op, i int) (sources []*ir.Value) {
	calls, ok := a.calls(op)
	if !ok {
		return []*ir.Value{nil}
	}
	if op.Is("tf.While") {
		calls = calls[:1]
	}
	for _, c := range calls {
		result := yielded(c.fn.Body(), i)
		if result == nil {
			return []*ir.Value{nil}
		}
		for _, origin := range a.originsOf(result) {
			if origin == nil || origin.Op() != nil || op.Is("tf.While") && origin.Index() != i {
				return []*ir.Value{nil}
			}
			sources = append(sources, c.args[origin.Index()])
		}
	}
	return sources
}

func (a *analysis) argSources(arg *ir.Value) []*ir.Value {
	parent, i := arg.Block().Parent(), arg.Index()
	switch {
	case parent.Is(ir.FuncOp) && arg.Block() == parent.Body():
		return []*ir.Value{arg}
	case parent.Is(tfdevice.Replicate):
		return tfdevice.Inputs(parent, i)
	case parent.Is("tf.WhileRegion") && i < len(parent.Operands()):
		body := parent.Region(1).Entry()
		if next := yielded(body, i); next != nil && i < len(body.Args()) && a.passedFrom(next) == body.Arg(i) {
			return parent.Operands()[i : i+1]
		}
	}
	return []*ir.Value{nil}
}

// passedFrom follows a handle back for as long as it has just one source, and stops at a block's argument.
func (a *analysis) passedFrom(v *ir.Value) *ir.Value {
	for v != nil && v.Op() != nil {
		sources := appendNew(nil, a.sources(v)...)
		if len(sources) != 1 || sources[0] == v {
			break
		}
		v = sources[0]
	}
	return v
}

// yielded returns operand i of a block's terminator, or nil.
func yielded(b *ir.Block, i int) *ir.Value {
	if b == nil || b.Last() == nil || i >= len(b.Last().Operands()) {
		return nil
	}
	return b.Last().Operand(i)
}

func skipIdentities(v *ir.Value) *ir.Value {
	for v.Op().Is("tf.Identity", "tf.StopGradient") {
		v = v.Op().Operand(0)
	}
	return v
}

func appendNew[T comparable](list []T, items ...T) []T {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}
