package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/quern-ml/quern/tensor"
)

// StepTime describes one fused step of a run.
type StepTime struct {
	Layers       []string // the names of the source ops that it covers
	Kernel       string
	Time         time.Duration
	MultiplyAdds int64
	Bytes        int64 // read and written, weights included
	// Limit is the least time that this machine's measured arithmetic rate or memory bandwidth allows.
	Limit time.Duration
}

// Profile is like Run on one thread, and times each step.
func (in *Instance) Profile(ctx context.Context, inputs, outputs []*tensor.Tensor) ([]StepTime, error) {
	if in.profiled == nil {
		p, err := in.program.profiled()
		if err != nil {
			return nil, err
		}
		in.profiled = p.NewInstance()
	}
	var times []StepTime
	err := in.profiled.run(ctx, inputs, outputs, &times)
	return times, err
}

func (in *Instance) runTimed(ctx context.Context, times *[]StepTime) error {
	type timed struct {
		step *step
		end  time.Duration
	}
	var ends []timed
	start := time.Now()
	for _, r := range in.program.image.rounds {
		for _, task := range r {
			for i := range task {
				if err := in.runBatch(ctx, &task[i]); err != nil {
					return err
				}
				ends = append(ends, timed{task[i].step, time.Since(start)})
			}
		}
	}
	limits := measureLimits(in.program.options.Target)
	rows := map[*step]int{}
	var previous timed
	for _, t := range ends {
		s := t.step
		row, ok := rows[s]
		if !ok && s.name == "slide" && previous.step != nil { // counted with the step before it
			row = rows[previous.step]
		} else if !ok {
			row = len(*times)
			*times = append(*times, StepTime{
				Layers: s.layers, Kernel: s.describe(), MultiplyAdds: int64(s.multiplyAdds), Bytes: int64(s.bytes()),
				Limit: limits.of(s, in.program.image.allWeights),
			})
		}
		(*times)[row].Time += t.end - previous.end
		rows[s], previous = row, t
	}
	return nil
}

func (s *step) describe() string {
	if s.op != nil {
		return s.name
	}
	if s.depth == 0 {
		return fmt.Sprint(s.name, " ", s.extents)
	}
	return fmt.Sprint(s.name, " ", s.extents[:s.laneAxis()+1], " over ", s.extents[s.laneAxis()+1:])
}
