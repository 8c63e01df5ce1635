package tf

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

// A table is two variables, whose names are its own with these suffixes.
const tableKeys, tableValues = "/keys", "/values"

var readRules = single{
	"VarHandleOp HashTableV2 MutableHashTableV2": func(c *lower.Context, op *ir.Op, _ []*ir.Value) *ir.Value {
		name := op.Str("shared_name")
		if name == "" {
			name = fmt.Sprintf("%s@%p", op.Loc.Name, op)
		}
		return c.Handle(op.Str("container") + name)
	},
	"ReadVariableOp": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value { return read(c, in[0], "") },
	"VarIsInitializedOp": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		return c.Const(tensor.Scalar(c.Variable(c.HandleName(in[0])) != nil))
	},
	"VariableShape": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return compose.Ints(&c.Builder, op.Result(0).DType(), read(c, in[0], "").Shape()...)
	},
	"ResourceGather": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return c.Gather(read(c, in[0], ""), in[1], op.Int("batch_dims"), op.Int("batch_dims"))
	},
	"ResourceGatherNd": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		return compose.GatherND(&c.Builder, read(c, in[0], ""), in[1])
	},
	"LookupTableSizeV2": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		return c.Int(tensor.Int64, read(c, in[0], tableKeys).Shape().Len())
	},
	"LookupTableFindV2": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		wanted, keys := c.Known(in[1]), c.Known(read(c, in[0], tableKeys))
		var places []int
		if keys.DType() == tensor.String {
			places = find(tensor.Data[string](keys), tensor.Data[string](wanted))
		} else {
			places = find(keys.Ints(), wanted.Ints())
		}
		choices := c.Concat(0, c.Reshape(in[2], 1), read(c, in[0], tableValues))
		return c.Gather(choices, c.Reshape(compose.Ints(&c.Builder, tensor.Int32, places...), wanted.Shape()...), 0, 0)
	},
}

// find returns each wanted key's place among keys, counted from 1, or 0.
func find[K comparable](keys, wanted []K) []int {
	index := make(map[K]int, len(keys))
	for i, key := range keys {
		index[key] = i + 1
	}
	places := make([]int, len(wanted))
	for i, key := range wanted {
		places[i] = index[key]
	}
	return places
}

func read(c *lower.Context, handle *ir.Value, suffix string) *ir.Value {
	v := c.Variable(c.HandleName(handle) + suffix)
	if v == nil {
		c.Defer()
		fail.With("reads %q before it has a value", c.HandleName(handle))
	}
	return v
}

var writeRules = multiple{
	"AssignVariableOp": func(c *lower.Context, _ *ir.Op, in []*ir.Value) []*ir.Value {
		c.Assign(c.HandleName(in[0]), in[1])
		return nil
	},
	"AssignAddVariableOp": update(binary((*core.Builder).Add)), "AssignSubVariableOp": update(binary((*core.Builder).Sub)),
	"ResourceScatterUpdate": update(scatterRows("")), "ResourceScatterAdd": update(scatterRows(core.Add)),
	"ResourceScatterSub": update(scatterRows(core.Sub)), "ResourceScatterMul": update(scatterRows(core.Mul)),
	"ResourceScatterDiv": update(scatterRows(core.Div)), "ResourceScatterMax": update(scatterRows(core.Max)),
	"ResourceScatterMin": update(scatterRows(core.Min)), "ResourceScatterNdUpdate": update(scatterND("")),
	"ResourceScatterNdAdd": update(scatterND(core.Add)), "ResourceScatterNdSub": update(scatterND(core.Sub)),
	"ResourceStridedSliceAssign": update(func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return assignSubscript(c, op, in[0], in[1:])
	}),
	"LookupTableImportV2 InitializeTableV2": func(c *lower.Context, _ *ir.Op, in []*ir.Value) []*ir.Value {
		c.Assign(c.HandleName(in[0])+tableKeys, c.Reshape(in[1], -1))
		c.Assign(c.HandleName(in[0])+tableValues, c.Reshape(in[2], in[1].Shape().Len()))
		return nil
	},
}

// update applies a rule to a variable in place.
func update(rule singleRule) lower.Rule {
	return func(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
		c.Assign(c.HandleName(in[0]), rule(c, op, append([]*ir.Value{read(c, in[0], "")}, in[1:]...)))
		return nil
	}
}

// randomRules draw from the right distributions, but not TensorFlow's own sequences.
var randomRules = single{
	"RandomUniform":        random(func() float64 { return float64(rand.Float32()) }),
	"RandomStandardNormal": random(rand.NormFloat64),
	"TruncatedNormal": random(func() float64 {
		for {
			if x := rand.NormFloat64(); math.Abs(x) < 2 {
				return x
			}
		}
	}),
	"RandomUniformInt": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		least, limit := float64(c.KnownInt(in[1])), float64(c.KnownInt(in[2]))
		return random(func() float64 { return least + math.Floor(rand.Float64()*(limit-least)) })(c, op, in)
	},
	"Multinomial": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		b, s := &c.Builder, compose.WantRank("the logits", in[0], 2)
		gumbel := draw(c, in[0].DType(), []int{s[0], c.KnownInt(in[1]), s[1]}, func() float64 { return -math.Log(rand.ExpFloat64()) })
		return compose.ArgReduce(b, core.Max, c.Add(compose.ExpandDims(b, in[0], 1), gumbel), 2, op.Result(0).DType())
	},
}

func random(sample func() float64) singleRule {
	return func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return draw(c, op.Result(0).DType(), c.KnownInts(in[0]), sample)
	}
}

func draw(c *lower.Context, dtype tensor.DType, shape []int, sample func() float64) *ir.Value {
	c.Defer()
	t := c.Alloc(dtype, shape...)
	for i := range t.Len() {
		t.SetFloat(i, sample())
	}
	return c.Const(t)
}
