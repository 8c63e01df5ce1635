package tfl

import (
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
)

// while unrolls for as long as its condition is a constant. Otherwise it is deferred, and runs as a loop.
func while(c call) *ir.Value {
	state := c.in
	for {
		condition := c.Call(c.op.Region(0), state...)
		if len(condition) != 1 {
			fail.With("the condition has %d results, not 1", len(condition))
		}
		if c.KnownInt(condition[0]) == 0 {
			return c.Tuple(state[:min(len(state), len(c.op.Results()))]...)
		}
		state = c.Step(c.op.Region(1), state...)
	}
}

func branch(c call) *ir.Value {
	region := c.op.Region(0)
	if c.int(0) == 0 {
		region = c.op.Region(1)
	}
	if region.Entry() == nil {
		return c.Tuple()
	}
	return c.Tuple(c.Call(region)...)
}

func varHandle(c call) *ir.Value {
	return c.Handle(c.op.Str("container") + "/" + c.op.Str("shared_name"))
}

func readVariable(c call) *ir.Value {
	name := c.HandleName(c.in[0])
	value := c.Variable(name)
	if value == nil {
		c.Defer()
		fail.With("reads the variable %q before it has a value", name)
	}
	return value
}

func assignVariable(c call) *ir.Value {
	c.Assign(c.HandleName(c.in[0]), c.in[1])
	return c.Tuple()
}
