package tf

import (
	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/pass/fold"
	"github.com/quern-ml/quern/internal/rewrite"
)

// step builds one update of an optimizer, from the formula in the documentation of its op.
type step struct {
	tf.Builder
	op *ir.Op
}

// optimizers gives each op's number of operands, and its formula. The first operand is the variable, and the last is never a handle.
var optimizers = map[string]struct {
	operands int
	build    func(s step, in []*ir.Value)
}{
	"GradientDescent": {3, func(s step, in []*ir.Value) { s.assign(in[0], s.sub(s.read(in[0]), s.mul(in[1], in[2]))) }},
	"Momentum":        {5, momentum}, "KerasMomentum": {5, kerasMomentum},
	"Adagrad": {4, adagrad}, "AdagradV2": {5, adagrad}, "ProximalAdagrad": {6, proximalAdagrad}, "Adadelta": {7, adadelta},
	"Adam": {10, adam}, "AdamWithAmsgrad": {11, adam}, "AdaMax": {9, adaMax},
	"RMSProp": {8, rmsProp}, "CenteredRMSProp": {9, centeredRMSProp},
	"Ftrl": {8, ftrl}, "FtrlV2": {9, ftrl},
}

func optimizerPatterns() (list []rewrite.Pattern) {
	for name, optimizer := range optimizers {
		list = append(list, rewrite.Pattern{Root: "tf.ResourceApply" + name, Rewrite: func(b *ir.Builder, op *ir.Op) bool {
			if len(op.Operands()) != optimizer.operands || len(op.Results()) > 0 {
				return false
			}
			optimizer.build(step{fold.TF(b), op}, op.Operands())
			return rewrite.Replace(op)
		}})
	}
	return list
}

func (s step) last() *ir.Value                      { return s.op.Operand(len(s.op.Operands()) - 1) }
func (s step) number(x float64) *ir.Value           { return s.Like(s.last(), x) }
func (s step) read(handle *ir.Value) *ir.Value      { return read(s.Builder, handle, s.last().Elem()) }
func (s step) assign(handle, v *ir.Value) *ir.Value { return assign(s.Builder, handle, v) }
func (s step) add(x, y *ir.Value) *ir.Value         { return s.Do("AddV2", x, y) }
func (s step) sub(x, y *ir.Value) *ir.Value         { return s.Do("Sub", x, y) }
func (s step) mul(x, y *ir.Value) *ir.Value         { return s.Do("Mul", x, y) }
func (s step) div(x, y *ir.Value) *ir.Value         { return s.Do("Div", x, y) }
func (s step) sqrt(x *ir.Value) *ir.Value           { return s.Do("Sqrt", x) }
func (s step) square(x *ir.Value) *ir.Value         { return s.Do("Square", x) }
func (s step) oneMinus(x *ir.Value) *ir.Value       { return s.sub(s.number(1), x) }

// descend is variable -= delta.
func (s step) descend(variable, delta *ir.Value) { s.assign(variable, s.sub(s.read(variable), delta)) }

func momentum(s step, in []*ir.Value) {
	variable, slot, rate, grad, keep := in[0], in[1], in[2], in[3], in[4]
	velocity := s.assign(slot, s.add(s.mul(s.read(slot), keep), grad))
	if s.op.Bool("use_nesterov") {
		s.descend(variable, s.add(s.mul(grad, rate), s.mul(velocity, s.mul(keep, rate))))
	} else {
		s.descend(variable, s.mul(velocity, rate))
	}
}

func kerasMomentum(s step, in []*ir.Value) {
	variable, slot, rate, grad, keep := in[0], in[1], in[2], in[3], in[4]
	kept, push := s.mul(s.read(slot), keep), s.mul(grad, rate)
	delta := s.assign(slot, s.sub(kept, push))
	if s.op.Bool("use_nesterov") {
		delta = s.sub(s.mul(delta, keep), push)
	}
	s.assign(variable, s.add(s.read(variable), delta))
}

// adagrad also serves AdagradV2, which has an epsilon before the gradient.
func adagrad(s step, in []*ir.Value) {
	variable, slot, rate, grad := in[0], in[1], in[2], s.last()
	sum := s.read(slot)
	if s.op.Bool("update_slots") {
		sum = s.add(sum, s.mul(grad, grad))
	}
	push, scale := s.mul(rate, grad), s.sqrt(sum)
	if len(in) == 5 {
		scale = s.add(scale, in[3])
	}
	s.descend(variable, s.div(push, scale))
	s.assign(slot, sum)
}

func proximalAdagrad(s step, in []*ir.Value) {
	variable, slot, l1, l2, grad := in[0], in[1], in[3], in[4], in[5]
	sum := s.add(s.read(slot), s.square(grad))
	rate := s.mul(in[2], s.Do("Rsqrt", sum))
	moved := s.sub(s.read(variable), s.mul(grad, rate))
	shrunk := s.mul(s.Do("Sign", moved), s.Do("Maximum", s.sub(s.Do("Abs", moved), s.mul(rate, l1)), s.number(0)))
	numerator := s.As("SelectV2", moved.Elem(), nil, s.As("Greater", ir.I1, nil, l1, s.number(0)), shrunk, moved)
	s.assign(variable, s.div(numerator, s.Do("Add", s.number(1), s.mul(rate, l2))))
	s.assign(slot, sum)
}

// average is decay × the slot + (1 − decay) × what sample builds.
func (s step) average(slot, decay *ir.Value, sample func() *ir.Value) *ir.Value {
	return s.add(s.mul(decay, s.read(slot)), s.mul(s.oneMinus(decay), sample()))
}

func adadelta(s step, in []*ir.Value) {
	variable, gradSlot, updateSlot, rate, decay, epsilon, grad := in[0], in[1], in[2], in[3], in[4], in[5], in[6]
	squares := s.assign(gradSlot, s.average(gradSlot, decay, func() *ir.Value { return s.square(grad) }))
	delta := s.mul(s.div(s.sqrt(s.add(s.read(updateSlot), epsilon)), s.sqrt(s.add(squares, epsilon))), grad)
	s.descend(variable, s.mul(delta, rate))
	s.assign(updateSlot, s.average(updateSlot, decay, func() *ir.Value { return s.square(delta) }))
}

// adam also serves AdamWithAmsgrad, which has a third slot for the greatest second moment so far.
func adam(s step, in []*ir.Value) {
	slots, rest := in[:len(in)-7], in[len(in)-7:]
	power1, power2, beta1, beta2, epsilon, grad := rest[0], rest[1], rest[3], rest[4], rest[5], rest[6]
	rate := s.mul(rest[2], s.div(s.sqrt(s.oneMinus(power2)), s.oneMinus(power1)))
	first := s.average(slots[1], beta1, func() *ir.Value { return grad })
	second := s.average(slots[2], beta2, func() *ir.Value { return s.square(grad) })
	direction, scale := first, second
	if s.op.Bool("use_nesterov") {
		direction = s.add(s.mul(first, beta1), s.mul(s.oneMinus(beta1), grad))
	}
	if len(slots) == 4 {
		scale = s.assign(slots[3], s.Do("Maximum", s.read(slots[3]), second))
	}
	s.descend(slots[0], s.div(s.mul(rate, direction), s.add(s.sqrt(scale), epsilon)))
	s.assign(slots[1], first)
	s.assign(slots[2], second)
}

func adaMax(s step, in []*ir.Value) {
	variable, meanSlot, peakSlot, power1, rate, beta1, beta2, epsilon, grad := in[0], in[1], in[2], in[3], in[4], in[5], in[6], in[7], in[8]
	mean := s.assign(meanSlot, s.average(meanSlot, beta1, func() *ir.Value { return grad }))
	peak := s.assign(peakSlot, s.Do("Maximum", s.mul(beta2, s.read(peakSlot)), s.Do("Abs", grad)))
	s.descend(variable, s.mul(s.div(rate, s.oneMinus(power1)), s.div(mean, s.add(peak, epsilon))))
}

func rmsProp(s step, in []*ir.Value) {
	variable, squareSlot, velocitySlot, rate, decay, keep, epsilon, grad := in[0], in[1], in[2], in[3], in[4], in[5], in[6], in[7]
	squares := s.assign(squareSlot, s.add(s.mul(s.read(squareSlot), decay), s.mul(s.square(grad), s.oneMinus(decay))))
	velocity := s.add(s.mul(keep, s.read(velocitySlot)), s.div(s.mul(rate, grad), s.sqrt(s.add(squares, epsilon))))
	s.descend(variable, s.assign(velocitySlot, velocity))
}

func centeredRMSProp(s step, in []*ir.Value) {
	variable, meanSlot, squareSlot, velocitySlot, rate, decay, keep, epsilon, grad := in[0], in[1], in[2], in[3], in[4], in[5], in[6], in[7], in[8]
	blend := func(slot, sample *ir.Value) *ir.Value {
		return s.assign(slot, s.add(s.mul(sample, s.oneMinus(decay)), s.mul(s.read(slot), decay)))
	}
	squares, mean := blend(squareSlot, s.mul(grad, grad)), blend(meanSlot, grad)
	kept, push := s.mul(keep, s.read(velocitySlot)), s.mul(rate, grad)
	velocity := s.add(kept, s.div(push, s.sqrt(s.add(s.sub(squares, s.square(mean)), epsilon))))
	s.descend(variable, s.assign(velocitySlot, velocity))
}

// ftrl also serves FtrlV2, which has a shrinkage before the power.
func ftrl(s step, in []*ir.Value) {
	variable, sumSlot, linearSlot, grad, rate, l1, l2 := in[0], in[1], in[2], in[3], in[4], in[5], in[6]
	weights, oldSum, power := s.read(variable), s.read(sumSlot), s.Do("Neg", s.last())
	sum := s.assign(sumSlot, s.add(oldSum, s.square(grad)))
	if len(in) == 9 {
		grad = s.add(grad, s.mul(s.add(in[7], in[7]), weights))
	}
	curve := s.Do("Pow", sum, power)
	change := s.sub(curve, s.Do("Pow", oldSum, power))
	if s.op.Bool("multiply_linear_by_lr") {
		grad, l1, l2 = s.mul(grad, rate), s.mul(l1, rate), s.mul(l2, rate)
	} else {
		curve, change = s.div(curve, rate), s.div(change, rate)
	}
	linear := s.assign(linearSlot, s.add(s.read(linearSlot), s.sub(grad, s.mul(change, weights))))
	moved := s.div(s.sub(s.mul(l1, s.Do("Sign", linear)), linear), s.add(curve, s.add(l2, l2)))
	s.assign(variable, s.As("SelectV2", moved.Elem(), nil, s.As("Greater", ir.I1, nil, s.Do("Abs", linear), l1), moved, s.number(0)))
}
