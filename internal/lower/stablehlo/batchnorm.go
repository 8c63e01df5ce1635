package stablehlo

import (
	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
)

// features does the arithmetic of batch normalization, with the statistics shaped to broadcast against x.
type features struct {
	*lower.Context
	op *ir.Op
	x  *ir.Value
}

func (f features) along(vector *ir.Value) *ir.Value {
	return compose.Along(&f.Builder, vector, f.op.Int("feature_index"), f.x.Rank())
}

func (f features) sum(x *ir.Value) *ir.Value {
	return f.Reduce(core.Add, x, dims.Others(x.Rank(), []int{f.op.Int("feature_index")})...)
}

func (f features) mean(x *ir.Value) *ir.Value {
	sum := f.sum(x)
	return f.Div(sum, f.Like(x, float64(compose.Terms(x, sum))))
}

func (f features) deviation(variance *ir.Value) *ir.Value {
	return f.Unary(core.Sqrt, f.Add(variance, f.Like(variance, f.op.Float("epsilon"))))
}

func (f features) normalize(scale, offset, mean, variance *ir.Value) *ir.Value {
	v, perm := peel(f.Context, f.x, mean, f.Div(scale, f.deviation(variance)), offset)
	return f.Transpose(f.Add(f.Mul(f.Sub(v[0], v[1]), v[2]), v[3]), perm...)
}

func batchNormInference(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	f := features{c, op, in[0]}
	return f.normalize(f.along(in[1]), f.along(in[2]), f.along(in[3]), f.along(in[4]))
}

func batchNormTraining(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
	f := features{c, op, in[0]}
	mean := f.mean(f.x)
	variance := f.mean(compose.SquaredDifference(&c.Builder, f.x, mean))
	return []*ir.Value{f.normalize(f.along(in[1]), f.along(in[2]), mean, variance), c.Reshape(mean, -1), c.Reshape(variance, -1)}
}

func batchNormGrad(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
	f, gradient := features{c, op, in[0]}, in[4]
	deviation := f.deviation(f.along(in[3]))
	normal := c.Div(c.Sub(f.x, f.along(in[2])), deviation)
	weighted := c.Mul(gradient, normal)
	residual := c.Sub(c.Sub(gradient, f.mean(gradient)), c.Mul(normal, f.mean(weighted)))
	return []*ir.Value{c.Mul(c.Div(f.along(in[1]), deviation), residual), c.Reshape(f.sum(weighted), -1), c.Reshape(f.sum(gradient), -1)}
}
