package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/quern-ml/quern"
	"github.com/quern-ml/quern/tensor"
)

// profileStep is one step's median over several runs.
type profileStep struct {
	Kernel       string   `json:"kernel"`
	Layers       []string `json:"layers"`
	MS           float64  `json:"ms"`
	LimitMS      float64  `json:"limit_ms"`
	MultiplyAdds int64    `json:"multiply_adds"`
	Bytes        int64    `json:"bytes"`
}

func profileSteps(ctx context.Context, model *quern.Model, inputs []*tensor.Tensor, duration time.Duration) ([]profileStep, error) {
	const mostProfiles = 201
	var runs [][]quern.Step
	for start := time.Now(); len(runs) < leastRuns || time.Since(start) < duration && len(runs) < mostProfiles; {
		steps, err := model.Profile(ctx, inputs...)
		if err != nil {
			return nil, err
		}
		runs = append(runs, steps)
	}
	last := runs[len(runs)-1]
	// State can send runs down different paths.
	runs = slices.DeleteFunc(runs, func(steps []quern.Step) bool { return len(steps) != len(last) })
	profile, times := make([]profileStep, len(last)), make([]time.Duration, len(runs))
	for i, step := range last {
		for j, steps := range runs {
			times[j] = steps[i].Time
		}
		slices.Sort(times)
		profile[i] = profileStep{step.Kernel, step.Layers, milliseconds(times[len(times)/2]), milliseconds(step.Limit), step.MultiplyAdds, step.Bytes}
	}
	return profile, nil
}

func (s *profileStep) add(other profileStep) {
	s.MS, s.LimitMS = s.MS+other.MS, s.LimitMS+other.LimitMS
	s.MultiplyAdds, s.Bytes = s.MultiplyAdds+other.MultiplyAdds, s.Bytes+other.Bytes
}

// printProfile lists the steps in order, and then their sums by kernel, largest first.
func printProfile(w io.Writer, steps []profileStep) {
	total, width := profileStep{Kernel: "total"}, len("kernel")
	var kernels []profileStep
	for _, step := range steps {
		i := slices.IndexFunc(kernels, func(sum profileStep) bool { return sum.Kernel == step.Kernel })
		if i < 0 {
			i, kernels = len(kernels), append(kernels, profileStep{Kernel: step.Kernel})
		}
		kernels[i].add(step)
		total.add(step)
		width = max(width, len(step.Kernel))
	}
	slices.SortStableFunc(kernels, func(a, b profileStep) int { return cmp.Compare(b.MS, a.MS) })
	table := func(rows []profileStep, lastColumn string) {
		fmt.Fprintf(w, "%9s %6s %8s %7s %6s  %-*s  %s\n", "ms", "share", "of limit", "GMAC/s", "GB/s", width, "kernel", lastColumn)
		for _, s := range rows {
			ms := max(s.MS, 1e-6)
			fmt.Fprintf(w, "%9.4f %5.1f%% %7.0f%% %7.1f %6.1f  %-*s  %s\n", s.MS, 100*s.MS/max(total.MS, ms), 100*s.LimitMS/ms,
				float64(s.MultiplyAdds)/ms/1e6, float64(s.Bytes)/ms/1e6, width, s.Kernel, layerSummary(s.Layers))
		}
		fmt.Fprintln(w)
	}
	table(steps, "layers")
	table(append(kernels, total), "")
}

// layerSummary keeps the end of the last name, which is what tells a converter's long names apart.
func layerSummary(layers []string) string {
	const width = 48
	if len(layers) == 0 {
		return ""
	}
	name := []rune(printable(layers[len(layers)-1]))
	if len(name) > width {
		name = append([]rune{'…'}, name[len(name)-width:]...)
	}
	if len(layers) > 1 {
		return fmt.Sprintf("%s and %d more", string(name), len(layers)-1)
	}
	return string(name)
}
