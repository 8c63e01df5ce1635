package keras

import (
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/ir"
)

func init() {
	register(layers, "MultiHeadAttention GroupedQueryAttention GroupQueryAttention", (*call).multiHeadAttention)
	register(layers, "Attention AdditiveAttention", (*call).attention)
}

// project contracts x's last axes with the first of the next weight, and adds the bias.
func (c *call) project(x *ir.Value, contracted int) *ir.Value {
	kernel := c.weight()
	free := x.Rank() - contracted
	all := letters[:free+kernel.Rank()]
	y := c.einsum(all[:x.Rank()]+","+all[free:]+"->"+all[:free]+all[x.Rank():], x, kernel)
	return c.maybe("AddV2", y, c.weightIf("use_bias"))
}

func (c *call) multiHeadAttention() []*ir.Value {
	queries, values := c.operand(c.arg(0, "query"), nil), c.operand(c.arg(1, "value"), nil)
	keys := c.arg(2, "key").or(value{values}).tensor()
	mask, scale := c.attentionMask(queries, values, keys), 1/math.Sqrt(c.need("key_dim", "head_dim").float())

	q, k := c.scalar("Mul", c.project(c.Cast(queries, ir.F32), 1), scale), c.project(c.Cast(keys, ir.F32), 1)
	var gate *ir.Value
	if c.flag("use_gate") {
		gate = c.Do("Sigmoid", c.project(c.Cast(queries, ir.F32), 1))
	}
	v := c.project(c.Cast(values, ir.F32), 1)
	if groups := c.option("num_key_value_heads").int(); groups > 0 {
		times := c.need("num_query_heads").int() / groups
		k, v = c.repeat(k, 2, times), c.repeat(v, 2, times)
	}

	axes := dims.Range(1, q.Rank()-2)
	if given := c.option("attention_axes"); !given.isNull() {
		axes = fromFront(queries, given.ints()...)
	}
	target, source, product := attentionLabels(q.Rank(), axes)
	scores := c.einsum(target+","+source+"->"+product, q, k)
	for mask != nil && mask.Rank() < scores.Rank() {
		mask = c.expand(mask, max(mask.Rank()-2*len(axes), 0))
	}
	// A query that may see nothing gets zeros from the Softmax layer, and the mean from the fused op that Keras 3 prefers.
	withScores := c.flag("return_attention_scores")
	if mask != nil && (c.keras2 || !withScores && c.option("dropout").float() == 0 && q.Rank() == 4) {
		scores, mask = c.where(mask, scores, c.Like(scores, -1e9)), nil
	}
	scores = c.softmax(scores, mask, dims.Range(scores.Rank()-len(axes), scores.Rank())...)

	y := c.project(c.maybe("Mul", c.einsum(product+","+source+"->"+target, scores, v), gate), 2)
	if c.masks[y] = c.masks[queries]; !c.keras2 {
		// Keras 3 takes the masks off the inputs, so the layers that run later do not see them.
		c.masks[queries], c.masks[values], c.masks[keys] = nil, nil, nil
	}
	if withScores {
		return []*ir.Value{y, scores}
	}
	return []*ir.Value{y}
}

// attentionLabels names the axes of the queries, the keys and the scores, for attention along some axes.
func attentionLabels(rank int, axes []int) (target, source, product string) {
	var attending, attended string
	for axis, label := range letters[:rank] {
		own, other := string(label), string(label-'a'+'A')
		switch target += own; {
		case slices.Contains(axes, axis):
			source, attending, attended = source+other, attending+own, attended+other
		case axis < rank-1:
			source, product = source+own, product+own
		default:
			source += own
		}
	}
	return target, source, product + attending + attended
}

// attentionMask returns which keys each query may see, or nil for all.
func (c *call) attentionMask(queries, values, keys *ir.Value) (mask *ir.Value) {
	add := func(part *ir.Value) { mask = c.maybe("LogicalAnd", c.Cast(part, ir.I1), mask) }
	for _, side := range []struct {
		name     string
		of       *ir.Value
		expanded int
	}{{"query_mask", queries, -1}, {"value_mask", values, -2}, {"key_mask", keys, -2}} {
		if part := c.option(side.name).or(value{c.masks[side.of]}).tensor(); part != nil {
			add(c.expand(part, side.expanded))
		}
	}
	if c.flag("use_causal_mask") {
		add(c.causalMask(queries, values))
	}
	if width := c.option("sliding_window"); !width.isNull() {
		add(c.compare("Less", c.Do("Abs", c.distances(queries, values)), c.Int(width.int())))
	}
	if given := c.option("attention_mask"); !given.isNull() {
		add(c.operand(given, nil))
	}
	return mask
}

// distances returns how far each step of the queries is ahead of each step of the values.
func (c *call) distances(queries, values *ir.Value) *ir.Value {
	steps := func(x *ir.Value) *ir.Value { return c.Do("Range", c.Int(0), c.Extent(x, 1), c.Int(1)) }
	return c.Do("Sub", c.expand(steps(queries), 1), steps(values))
}

func (c *call) causalMask(queries, values *ir.Value) *ir.Value {
	return c.expand(c.compare("GreaterEqual", c.distances(queries, values), c.Int(0)), 0)
}

func (c *call) attention() []*ir.Value {
	c.need("use_scale")
	in := c.arg(0).tensors()
	q, v, k, scale := in[0], in[1], in[len(in)-1], c.weightIf("use_scale")
	masks := append(c.kwargs.field("mask").items(), value{}, value{})
	queryMask, mask := masks[0].or(value{c.masks[q]}).tensor(), masks[1].or(value{c.masks[v]}).tensor()

	var scores *ir.Value
	switch additive := c.layer.class == "AdditiveAttention"; {
	case additive:
		scores = c.reduce("Sum", c.maybe("Mul", c.Do("Tanh", c.Do("AddV2", c.expand(q, -2), c.expand(k, -3))), scale), false, -1)
	case c.option("score_mode").text() == "concat":
		scores = c.reduce("Sum", c.Do("Tanh", c.maybe("Mul", c.Do("AddV2", c.expand(q, -2), c.expand(k, -3)), scale)), false, -1)
		scores = c.Do("Mul", scores, c.weight())
	default:
		scores = c.maybe("Mul", c.With("BatchMatMulV2", ir.Attrs{"adj_y": ir.BoolAttr(true)}, q, k), scale)
	}
	if mask != nil {
		mask = c.expand(c.Cast(mask, ir.I1), -2)
	}
	if c.flag("use_causal_mask") || c.flag("causal") {
		mask = c.maybe("LogicalAnd", c.causalMask(q, v), mask)
	}
	if mask != nil {
		scores = c.where(mask, scores, c.scalar("Sub", scores, 1e9))
	}
	scores = c.Do("Softmax", scores)
	y := c.matmul(scores, v)
	if queryMask != nil {
		y = c.where(c.expand(queryMask, -1), y, c.Like(y, 0))
	}
	if c.masks[y] = queryMask; c.flag("return_attention_scores") {
		return []*ir.Value{y, scores}
	}
	return []*ir.Value{y}
}
