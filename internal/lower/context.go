// Package lower gives ops their meaning in terms of core.
//
// A Rule is ordinary Go that calls a core.Builder. With constant operands the builder computes, so the rule is an
// interpreter; with symbolic ones it records a graph of static shapes, in which shape arithmetic has folded away.
// A rule that must see a value asks for it with Known. If the value is symbolic the op is deferred: the caller runs
// the graph so far, and lowers the op again with constants. That one mechanism serves data-dependent shapes,
// loops with unknown trip counts, side effects and ops that are written in plain Go.
package lower

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"runtime"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/eval"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// Rule returns an op's results. in holds the operands as core values: a quantized tensor is its stored integers
// (op's own types carry the scales), and an operand of type none is nil.
type Rule func(c *Context, op *ir.Op, in []*ir.Value) []*ir.Value

// Rules maps op names to their meanings.
type Rules map[string]Rule

// Single adapts a rule with one result.
func Single(rule func(c *Context, op *ir.Op, in []*ir.Value) *ir.Value) Rule {
	return func(c *Context, op *ir.Op, in []*ir.Value) []*ir.Value { return []*ir.Value{rule(c, op, in)} }
}

// ErrDeferred says that an op cannot be lowered until its operands are constants.
var ErrDeferred = errors.New("the op needs values that are known only at run time")

// DefaultMaxBytes is the default limit on one tensor.
const DefaultMaxBytes = min(4<<30, math.MaxInt)

const (
	maxDepth    = 256    // nested calls
	maxUnrolled = 20_000 // regions that one symbolic op may inline; a longer loop runs as a loop
)

// Context lowers ops. It is not safe for concurrent use.
type Context struct {
	core.Builder
	Rules []Rules
	// Exact asks for the integer arithmetic of TFLite's reference kernels where a rule would otherwise compute in float.
	Exact bool
	// Eager says that the program is running: every value is a constant and side effects happen.
	Eager bool
	// MaxSteps, if positive, is the most loop steps that one symbolic op may unroll.
	MaxSteps int
	// Cancel stops loops and long computations.
	Cancel context.Context
	// Variables holds the state that this lowering has read or written, by name. A resource handle is a
	// constant string that holds the name.
	Variables map[string]*ir.Value
	// LoadVariable, if set, supplies a variable that is not in Variables, or nil.
	LoadVariable func(name string) *ir.Value
	// RunRegion, if set, takes over Call; a runner sets it in eager mode to use compiled code.
	// spent says that the call is a Step.
	RunRegion func(region *ir.Region, args []*ir.Value, spent bool) ([]*ir.Value, error)
	// RunHeads, if set, runs the ops of a region that come before end once for each list of arguments, in parallel
	// if it can, and returns for each run the values that the later ops need.
	RunHeads func(region *ir.Region, end *ir.Op, args [][]*ir.Value) ([]ir.Mapping, error)
	// Values maps each source value that has been lowered, and is still in scope, to its core value.
	Values ir.Mapping

	symbols               map[*ir.Op]map[string]*ir.Op
	depth, inlined, steps int
}

// New returns a symbolic context that knows the given rules and those of the func dialect.
func New(rules ...Rules) *Context {
	c := &Context{
		Builder: core.Builder{MaxBytes: DefaultMaxBytes},
		Rules:   append([]Rules{builtin}, rules...), Cancel: context.Background(),
		Variables: map[string]*ir.Value{}, Values: ir.Mapping{}, symbols: map[*ir.Op]map[string]*ir.Op{},
	}
	c.Fold = func(op *ir.Op, in []*tensor.Tensor) (*tensor.Tensor, error) { return eval.OpContext(c.Cancel, op, in) }
	return c
}

var builtin = Rules{
	"func.call": func(c *Context, op *ir.Op, in []*ir.Value) []*ir.Value {
		return c.Call(c.Func(op, op.Str("callee")), in...)
	},
}

// Rule returns the rule for an op, or nil.
func (c *Context) Rule(op *ir.Op) Rule {
	for _, rules := range c.Rules {
		if rule := rules[op.Name()]; rule != nil {
			return rule
		}
	}
	if op.Has(ir.Constant) {
		return constant
	}
	return nil
}

func constant(c *Context, op *ir.Op, _ []*ir.Value) []*ir.Value {
	dense, ok := op.Result(0).Dense()
	if !ok {
		fail.With("the value is not a dense tensor")
	}
	c.CheckSize(dense.Stored().DType(), dense.Type().Shape())
	return []*ir.Value{c.Const(dense.Tensor())}
}

// Op lowers one op whose operands are in Values, and adds its results there. On ErrDeferred the variables are as they were.
func (c *Context) Op(op *ir.Op) error {
	variables := c.Variables
	if !c.Eager && len(variables) > 0 {
		variables = maps.Clone(variables)
	} else if !c.Eager {
		variables = map[string]*ir.Value{}
	}
	c.inlined, c.steps = 0, 0
	err := c.Try(func() { c.lower(op) })
	if errors.Is(err, ErrDeferred) {
		c.Variables = variables
	}
	return err
}

// Region lowers a region's entry block with the given arguments, and returns its terminator's operands.
func (c *Context) Region(region *ir.Region, args ...*ir.Value) (results []*ir.Value, err error) {
	err = c.Try(func() { results = c.inline(region, args) })
	return results, err
}

// Try runs code that uses the builder, and returns its failure as an error.
func (c *Context) Try(build func()) (err error) {
	defer func() { err = asError(recover()) }()
	build()
	return nil
}

// asError also accepts a runtime error, since that is what a rule makes of an op with too few operands or options.
func asError(recovered any) error {
	switch failure := recovered.(type) {
	case nil:
		return nil
	case fail.Failure:
		return failure.Err
	case runtime.Error, string:
		return fmt.Errorf("is malformed: %v", failure)
	}
	panic(recovered)
}

func (c *Context) lower(op *ir.Op) {
	rule := c.Rule(op)
	if rule == nil {
		fail.On(op.Errorf("is not supported"))
	}
	outer := c.Loc
	c.Loc = op.Loc
	var results []*ir.Value
	err := c.Try(func() { results = rule(c, op, c.lookup(op.Operands())) })
	c.Loc = outer
	if err == nil && len(results) != len(op.Results()) {
		err = fmt.Errorf("has %d results, not %d", len(op.Results()), len(results))
	}
	if placed := (*ir.Error)(nil); err != nil && !errors.As(err, &placed) {
		err = op.Errorf("%w", err)
	}
	fail.On(err)
	for i, result := range op.Results() {
		c.Values[result] = results[i]
	}
}

func (c *Context) lookup(values []*ir.Value) []*ir.Value {
	lowered := make([]*ir.Value, len(values))
	for i, v := range values {
		if lowered[i] = c.Values[v]; lowered[i] == nil && v.IsConstant() && !v.IsNone() {
			c.lower(v.Op())
			lowered[i] = c.Values[v]
		}
	}
	return lowered
}

// Call lowers a region with the given arguments. The region's declared shapes play no part,
// so a scalar computation also applies to whole tensors.
func (c *Context) Call(region *ir.Region, args ...*ir.Value) []*ir.Value {
	return c.call(region, args, false)
}

// Step is Call for the body of a loop. The caller must not use state again, since the results may take over its memory.
func (c *Context) Step(body *ir.Region, state ...*ir.Value) []*ir.Value {
	if c.steps++; c.MaxSteps > 0 && c.steps > c.MaxSteps {
		c.Defer()
	}
	return c.call(body, state, true)
}

func (c *Context) call(region *ir.Region, args []*ir.Value, spent bool) []*ir.Value {
	fail.On(c.Cancel.Err())
	if c.inlined++; !c.Eager && max(c.inlined, c.Count/8) > maxUnrolled {
		c.Defer()
	}
	if c.RunRegion != nil {
		results, err := c.RunRegion(region, args, spent)
		fail.On(err)
		return results
	}
	return c.inline(region, args)
}

func (c *Context) inline(region *ir.Region, args []*ir.Value) []*ir.Value {
	block := region.Entry()
	if block == nil || block.Last() == nil || len(block.Args()) != len(args) {
		fail.With("calls a body that is empty or does not take %d arguments", len(args))
	}
	if c.depth++; c.depth > maxDepth {
		c.depth--
		fail.With("nests calls more than %d deep", maxDepth)
	}
	defer func() { c.depth-- }()
	if region.Op().Has(ir.Isolated) {
		defer func(outer ir.Mapping) { c.Values = outer }(c.Values)
		c.Values = ir.Mapping{}
	}
	for i, arg := range block.Args() {
		c.Values[arg] = args[i]
	}
	for op := block.First(); op != block.Last(); op = op.Next() {
		c.lower(op)
	}
	return c.lookup(block.Last().Operands())
}

// Func returns the body of the function that op names.
func (c *Context) Func(op *ir.Op, name string) *ir.Region {
	module := op.Enclosing(ir.ModuleOp)
	if module != nil && c.symbols[module] == nil {
		c.symbols[module] = ir.Symbols(module)
	}
	fn := c.symbols[module][name]
	if fn == nil || fn.Body() == nil {
		fail.With("calls @%s, which is not defined", name)
	}
	return fn.Region(0)
}

// Defer puts the op off until run time. A rule with a side effect starts with it.
func (c *Context) Defer() {
	if !c.Eager {
		fail.On(ErrDeferred)
	}
}

// Known returns v's elements, which the caller must not change, or defers the op.
func (c *Context) Known(v *ir.Value) *tensor.Tensor {
	t := v.Const()
	if t == nil {
		c.Defer()
		fail.With("expected a tensor")
	}
	return t
}

// KnownInts is like Known for a list of integers.
func (c *Context) KnownInts(v *ir.Value) []int { return c.Known(v).Ints() }

// KnownInt is like Known for one integer or bool.
func (c *Context) KnownInt(v *ir.Value) int {
	if v.Shape().Len() != 1 {
		fail.With("expected one number, not shape %v", v.Shape())
	}
	return int(c.Known(v).Int(0))
}

// Handle returns the resource handle of a variable.
func (c *Context) Handle(name string) *ir.Value { return c.Const(tensor.Scalar(name)) }

// HandleName returns the name that a resource handle holds.
func (c *Context) HandleName(handle *ir.Value) string { return tensor.Data[string](c.Known(handle))[0] }

// Variable returns a variable's value, or nil if it has none yet.
func (c *Context) Variable(name string) *ir.Value {
	if v := c.Variables[name]; v != nil || c.LoadVariable == nil {
		return v
	}
	v := c.LoadVariable(name)
	if v != nil {
		c.Variables[name] = v
	}
	return v
}

// Assign sets a variable.
func (c *Context) Assign(name string, v *ir.Value) { c.Variables[name] = v }
