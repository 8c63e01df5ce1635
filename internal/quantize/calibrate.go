package quantize

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/quant"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	passquant "github.com/quern-ml/quern/internal/pass/quant"
	"github.com/quern-ml/quern/tensor"
)

// observeOp hands the values of a loop's or a branch's body to the calibrator, each time that the body runs.
const observeOp = "quern.observe"

// calibrator streams samples through the float model, and keeps only their statistics.
type calibrator struct {
	program *program
	watched []*Tensor
}

// measured lists the values that need statistics. One that only rearranges another has no need of its own.
func measured(fn *ir.Op) []*ir.Value {
	return slices.DeleteFunc(passquant.Reals(defined(fn)), isRearranged)
}

func isRearranged(v *ir.Value) bool {
	return v.Op().Is("tfl.reshape", "tfl.transpose", "tfl.squeeze", "tfl.expand_dims") && !passquant.IsRealConst(v.Op().Operand(0))
}

// newStatistics returns empty statistics for the model, and ties each to its value.
func (m *model) newStatistics() *Statistics {
	s := &Statistics{Format: statisticsFormat, Version: statisticsVersion}
	for _, v := range measured(m.fn) {
		t := &Tensor{Name: nameOf(v)}
		m.stats[v], s.Tensors = t, append(s.Tensors, t)
	}
	for _, op := range m.fn.Inside() {
		if op.Is("tfl.softmax") && m.stats[beforeReshapes(op.Operand(0))] != nil {
			m.stats[beforeReshapes(op.Operand(0))].wantPeaks = true
		}
	}
	for _, region := range channelRegions(m.fn) {
		for _, v := range region.values {
			if t := m.stats[v]; t != nil {
				t.wantChannels = true
			}
		}
	}
	return s
}

// beforeReshapes returns the earliest value that has the same rows as v.
func beforeReshapes(v *ir.Value) *ir.Value {
	for v.From("tfl.reshape") != nil && channels(v) > 0 && channels(v) == channels(v.Op().Operand(0)) {
		v = v.Op().Operand(0)
	}
	return v
}

// fingerprint identifies a model by its ops and the rough size of its constants, which is the same on every processor.
func fingerprint(fn *ir.Op) string {
	hash := fnv.New64a()
	for _, op := range fn.Inside() {
		fmt.Fprint(hash, op.Name(), len(op.Operands()))
		for _, v := range op.Results() {
			if fmt.Fprint(hash, v.Shape()); passquant.IsRealConst(v) {
				fmt.Fprintf(hash, "%.1e", quant.Extent(tensor.Data[float32](v.Const())).Reach())
			}
		}
	}
	return fmt.Sprintf("%016x", hash.Sum64())
}

func (m *model) newCalibrator(ctx context.Context) (*calibrator, error) {
	c, copies := &calibrator{}, ir.Mapping{}
	fn := cloneFunc(m.fn, copies)
	var watch []*ir.Value
	observers, observed := map[*ir.Block]*ir.Op{}, map[*ir.Op][]*Tensor{}
	for _, v := range measured(m.fn) {
		block := copies[v].Block()
		if block == fn.Body() {
			watch, c.watched = append(watch, copies[v]), append(c.watched, m.stats[v])
			continue
		}
		if observers[block] == nil {
			observers[block] = ir.Before(block.Last()).Op(observeOp, nil, nil)
		}
		observers[block].AddOperand(copies[v])
		observed[observers[block]] = append(observed[observers[block]], m.stats[v])
	}
	var err error
	c.program, err = compile(ctx, fn, watch, lower.Rules{observeOp: func(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
		c.Defer()
		for i, v := range in {
			fail.On(observed[op][i].observe(c.Known(v)))
		}
		return nil
	}})
	return c, err
}

func (c *calibrator) add(ctx context.Context, sample Sample) error {
	outputs, err := c.program.run(ctx, sample.Inputs)
	if err != nil {
		return err
	}
	values, errs := outputs[len(outputs)-len(c.watched):], make([]error, len(c.watched))
	parallel(ctx, len(values), func(i int) { errs[i] = c.watched[i].observe(values[i]) })
	return cmp.Or(errs...)
}
