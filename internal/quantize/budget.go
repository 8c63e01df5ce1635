package quantize

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/quern-ml/quern/internal/ir"
	passquant "github.com/quern-ml/quern/internal/pass/quant"
	"github.com/quern-ml/quern/tensor"
)

// mostToPrune bounds the number of raised layers that are each tried for being needless.
const mostToPrune = 8

func (j *job) within(e Error) bool {
	o := j.options
	// The slack is for the rounding of percentages.
	return (o.MaxError == 0 || e.Relative <= o.MaxError) &&
		(o.MaxAccuracyLoss == nil || e.Classes.ReferenceAccuracy-e.Classes.Accuracy <= *o.MaxAccuracyLoss+1e-9)
}

// meetBudget raises the most harmful layers until the error is small enough. It prefers integers to float.
func (j *job) meetBudget(first attempt) (attempt, error) {
	if classes := first.error.Classes; j.options.MaxAccuracyLoss != nil && (classes == nil || !classes.Labelled) {
		return first, errors.New("an accuracy budget needs labels, and a model whose first output scores the classes")
	}
	if j.within(first.error) {
		return first, nil
	}
	ranked, err := j.rankLayers(first.fn)
	if err != nil {
		return first, err
	}
	levels := map[Mode][]Mode{Int4: {Int8, Int16x8}, Int8: {Int16x8}}[j.options.Mode]
	var best attempt
	for _, level := range append(levels, Float32) {
		if best, err = j.raised(ranked, level); err != nil {
			return best, err
		}
		if j.within(best.error) {
			return j.fewest(ranked, level, best)
		}
	}
	advice := ""
	if j.options.IO != tensor.Float32 {
		advice = fmt.Sprintf("; its %v inputs and outputs still round, and float32 ones would not", j.options.IO)
	}
	return best, fmt.Errorf("the budget cannot be met: with every layer in float the model has %v%s", best.error, advice)
}

// rankLayers returns the names of the layers, with the most harmful first.
func (j *job) rankLayers(quantized *ir.Op) ([]string, error) {
	u := unround(quantized, j.model.fn)
	data := j.validation
	if len(j.tuning) > 0 {
		data = DataOf(j.tuning, false)
	}
	harms, err := u.harms(j.ctx, data, j.options.report)
	if err != nil {
		return nil, err
	}
	harm := map[string]float64{}
	for i, layer := range u.layers {
		harm[nameOf(layer.value)] += harms[i] * harms[i]
	}
	var names []string
	listed := map[string]bool{}
	for _, v := range defined(j.model.fn) {
		if name := nameOf(v); !listed[name] && (v.Op() == nil || isLayer(v.Op())) {
			names, listed[name] = append(names, name), true
		}
	}
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(harm[b], harm[a]) })
	return names, nil
}

// fewest finds a short list of layers that meets the budget, given that all of them do.
func (j *job) fewest(ranked []string, level Mode, best attempt) (attempt, error) {
	trials := 0
	try := func(names []string) (bool, error) {
		trials++
		j.options.report("meeting the budget", trials, -1)
		result, err := j.raised(names, level)
		if err != nil || !j.within(result.error) {
			return false, err
		}
		best = result
		return true, nil
	}
	tooFew, enough := 0, len(ranked)
	for tooFew+1 < enough {
		// Few layers usually do most of the harm, so the count doubles before it is halved.
		count := min(2*tooFew+1, (tooFew+enough)/2)
		if ok, err := try(ranked[:count]); err != nil {
			return best, err
		} else if ok {
			enough = count
		} else {
			tooFew = count
		}
	}
	names := ranked[:enough]
	for i := enough - 2; i >= 0 && enough <= mostToPrune; i-- {
		without := slices.Concat(names[:i], names[i+1:])
		if ok, err := try(without); err != nil {
			return best, err
		} else if ok {
			names = without
		}
	}
	return best, nil
}

// raised quantizes the model with some layers at a higher level. A layer's result is only as good as its readers take it, so they rise too.
func (j *job) raised(names []string, level Mode) (attempt, error) {
	m, chosen := j.model.clone(), map[string]bool{}
	for _, name := range names {
		chosen[name] = true
	}
	marked := map[*ir.Op]bool{}
	var raiseReaders func(v *ir.Value)
	raise := func(op *ir.Op) {
		if isLayer(op) && op.Str(modeAttr) == "" {
			marked[op] = true
		}
	}
	raiseReaders = func(v *ir.Value) {
		for _, use := range v.Uses() {
			op := use.Op
			if op.Is("tfl.yield") {
				op = op.Parent()
			}
			if seen := marked[op]; level.activations() != j.options.Mode.activations() {
				if raise(op); !seen && passquant.RuleOf(op).SameScale {
					for _, result := range op.Results() {
						raiseReaders(result)
					}
				}
			}
		}
	}
	for _, v := range defined(m.fn) {
		if chosen[nameOf(v)] {
			raiseReaders(v)
			if v.Op() != nil {
				raise(v.Op())
			}
		}
	}
	for op := range marked {
		setMode(op, level, "raised to meet the budget")
	}
	quiet := *j
	quiet.options.Progress = nil
	return quiet.attempt(m)
}
