package lower

import (
	"errors"
	"strings"
	"testing"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// lowered applies a rule to one operand.
func lowered(c *Context, rule func(c *Context, x *ir.Value) *ir.Value, x *ir.Value) (*ir.Value, error) {
	c.Rules = []Rules{{"test.op": Single(func(c *Context, _ *ir.Op, in []*ir.Value) *ir.Value { return rule(c, in[0]) })}}
	operand := ir.NewOp("test.source", ir.Loc{}, nil, []ir.Type{x.Type}, nil).Result(0)
	op := ir.NewOp("test.op", ir.Loc{Name: "layer"}, []*ir.Value{operand}, []ir.Type{ir.Unranked(x.Elem())}, nil)
	c.Values[operand] = x
	err := c.Op(op)
	return c.Values[op.Result(0)], err
}

func TestOneRuleComputesOrRecords(t *testing.T) {
	c, square := New(), func(c *Context, x *ir.Value) *ir.Value { return c.Mul(x, x) }
	if got, err := lowered(c, square, c.Int(tensor.Int32, 7)); err != nil || got.Const().Int(0) != 49 {
		t.Errorf("a constant gives %v", err)
	}
	if got, err := lowered(c, square, core.Input(tensor.Int32, tensor.Shape{3})); err != nil || !got.Op().Is(core.Mul) {
		t.Errorf("an input gives %v", err)
	}
}

func TestARuleThatNeedsAValueDefersAndLeavesNoTrace(t *testing.T) {
	c := New()
	_, err := lowered(c, func(c *Context, x *ir.Value) *ir.Value {
		c.Assign("count", x)
		return c.Iota(tensor.Int32, c.KnownInt(x))
	}, core.Input(tensor.Int32, nil))
	if !errors.Is(err, ErrDeferred) || c.Variable("count") != nil {
		t.Errorf("got %v, with the variable %v", err, c.Variable("count"))
	}
}

func TestAFailureNamesTheOp(t *testing.T) {
	_, err := lowered(New(), func(c *Context, x *ir.Value) *ir.Value { return c.Reshape(x, 5) }, core.Input(tensor.Int32, tensor.Shape{3}))
	if err == nil || !strings.Contains(err.Error(), "test.op") || !strings.Contains(err.Error(), "layer") {
		t.Errorf("got %v", err)
	}
}
