package convert

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
)

// tidying is what a converted model can gain from knowing more of its shapes.
var tidying = []step{{"tf-shape-inference", "", ""}, {"tfl-optimize", "", ""}, {"cse", "", ""}}

func (c *conversion) lower(source *ir.Op) (*ir.Op, error) {
	module := source.Clone(ir.Mapping{})
	return module, guarded(func() error { return runSteps(module, c.steps(), c.done) })
}

// lowerOpen lowers the source, and leaves its batch size open unless that takes more operators. If so, it fixes the source's too.
func (c *conversion) lowerOpen(source *ir.Op) (*ir.Op, error) {
	if c.options.StableHLO {
		return c.export(source)
	}
	module, err := c.lower(source)
	if batched := c.openBatches(source); len(batched) > 0 && c.ctx.Err() == nil {
		if err == nil {
			fixed := module.Clone(ir.Mapping{})
			closeBatches(c.openBatches(fixed))
			if runSteps(fixed, tidying, c.done) != nil || countOperators(fixed) >= countOperators(module) {
				return module, nil
			}
		}
		c.notef("the batch size of %s is fixed at 1, since leaving it open takes more operators; --input-shape sets another", namesOf(batched))
		closeBatches(batched)
		module, err = c.lower(source)
	}
	if open := openInputs(source); err != nil && len(open) > 0 {
		err = fmt.Errorf("%w\nthe shape of %s is open; setting it with --input-shape may help", err, namesOf(open))
	}
	return module, err
}

func openInputs(module *ir.Op) (args []*ir.Value) {
	for _, fn := range tfl.Entries(module) {
		for _, arg := range fn.Body().Args() {
			if !arg.Tensor().Static() {
				args = append(args, arg)
			}
		}
	}
	return args
}

// openBatches returns the inputs whose first extent is open, unless the user asked for that. A vector's only axis is no batch.
func (c *conversion) openBatches(module *ir.Op) []*ir.Value {
	asked := map[*ir.Value]bool{}
	for name := range c.options.Shapes {
		_ = eachInput(module, name, func(fn *ir.Op, i int) error {
			asked[fn.Body().Arg(i)] = true
			return nil
		})
	}
	return slices.DeleteFunc(openInputs(module), func(arg *ir.Value) bool { return asked[arg] || arg.Rank() < 2 || arg.Shape()[0] != ir.Dynamic })
}

func closeBatches(args []*ir.Value) {
	for _, arg := range args {
		arg.Type = arg.Tensor().WithShape(slices.Concat([]int{1}, arg.Shape()[1:])...)
		arg.Block().Parent().SyncSignature()
	}
}

func namesOf(args []*ir.Value) string {
	var names []string
	for _, arg := range args {
		if name := fmt.Sprintf("%q", inputName(arg.Block().Parent(), arg.Index())); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}
