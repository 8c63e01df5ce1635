package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/quern-ml/quern"
	"github.com/quern-ml/quern/internal/report"
	"github.com/quern-ml/quern/tensor"
)

func init() { commands = append(commands, benchCommand) }

type benchFlags struct {
	modelFlags
	report        reportFlag
	duration      time.Duration
	json, profile bool
}

// benchResult is what bench --json prints.
type benchResult struct {
	Threads  int           `json:"threads"`
	Runs     int           `json:"runs"`
	LoadMS   float64       `json:"load_ms"`
	FirstMS  float64       `json:"first_ms"`
	MinMS    float64       `json:"min_ms"`
	MedianMS float64       `json:"median_ms"`
	P90MS    float64       `json:"p90_ms"`
	Steps    []profileStep `json:"steps,omitempty"`
}

const leastRuns, mostRuns = 3, 1 << 22

func benchCommand() *cobra.Command {
	var f benchFlags
	cmd := &cobra.Command{
		Use:   "bench MODEL [[name=]INPUT…]",
		Short: "Time a .tflite model",
		Long: "Time a .tflite model on the given inputs, or on random ones. A run is one whole call of the Go API.\n" +
			"The load time includes planning and code generation.",
		Example: "  quern bench model.tflite --threads 1\n  quern bench model.tflite --profile\n  quern bench model.tflite --report times.html",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			result, err := f.measure(cmd, args[0], args[1:])
			if err != nil {
				return err
			}
			if err := f.report.save(cmd, args[0], report.Report{Steps: reportSteps(result.Steps)}); err != nil {
				return err
			}
			if !f.profile {
				result.Steps = nil
			}
			if f.json {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(result)
			}
			return result.print(cmd.OutOrStdout())
		},
	}
	f.declare(cmd)
	f.report.declare(cmd)
	cmd.Flags().DurationVar(&f.duration, "duration", time.Second, "run for this long")
	cmd.Flags().BoolVar(&f.json, "json", false, "print one JSON object")
	cmd.Flags().BoolVar(&f.profile, "profile", false, "also time each fused step, and compare it with this machine's limits")
	return cmd
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func (f *benchFlags) measure(cmd *cobra.Command, path string, args []string) (result benchResult, err error) {
	if f.duration < 0 {
		return result, errors.New("--duration is negative")
	}
	ctx, start := cmd.Context(), time.Now()
	model, err := f.load(path)
	if err != nil {
		return result, err
	}
	loading := time.Since(start)
	inputs := inputReader{modelFlags: &f.modelFlags, infos: model.Inputs(), notes: cmd.ErrOrStderr()}
	var shapes []tensor.Shape
	if len(args) > 0 {
		if err := inputs.read(args); err != nil {
			return result, err
		}
		for _, t := range inputs.tensors {
			shapes = append(shapes, t.Shape())
		}
	}
	start = time.Now()
	if err := model.Prepare(ctx, shapes...); err != nil {
		return result, err
	}
	result.Threads, result.LoadMS = f.threads, milliseconds(loading+time.Since(start))
	if len(args) == 0 {
		inputs.tensors = benchInputs(model.Inputs())
	}
	times, err := timeRuns(ctx, model, inputs.tensors, f.duration)
	if err != nil {
		return result, err
	}
	result.FirstMS, times = milliseconds(times[0]), times[1:]
	slices.Sort(times)
	result.Runs, result.MinMS = len(times), milliseconds(times[0])
	result.MedianMS, result.P90MS = milliseconds(times[len(times)/2]), milliseconds(times[len(times)*9/10])
	if f.profile || f.report.page != "" {
		result.Steps, err = profileSteps(ctx, model, inputs.tensors, f.duration)
	}
	return result, err
}

// timeRuns returns the time of a first run, and then of those that fill the duration.
// shortestTime returns the least that the clock measures well. Windows' ticks so slowly that runs must be timed in groups.
func shortestTime() time.Duration {
	const ticks = 10
	if runtime.GOOS != "windows" {
		return 0
	}
	start := time.Now()
	for {
		if tick := time.Since(start); tick > 0 {
			return ticks * tick
		}
	}
}

func timeRuns(ctx context.Context, model *quern.Model, inputs []*tensor.Tensor, duration time.Duration) ([]time.Duration, error) {
	outputs := make([]*tensor.Tensor, len(model.Outputs()))
	var times []time.Duration
	shortest := shortestTime()
	for total := time.Duration(0); len(times) <= leastRuns || total < duration+times[0] && len(times) < mostRuns; {
		start, runs := time.Now(), 0
		var took time.Duration
		for ; runs == 0 || took < shortest; took, runs = time.Since(start), runs+1 {
			if err := model.RunInto(ctx, outputs, inputs...); err != nil {
				return nil, err
			}
		}
		times, total = append(times, took/time.Duration(runs)), total+took
	}
	return times, nil
}

// benchInputs fills real-valued inputs with noise. Other integers may be indices, so they stay zero.
func benchInputs(infos []quern.TensorInfo) []*tensor.Tensor {
	random := rand.New(rand.NewPCG(1, 1))
	inputs := make([]*tensor.Tensor, len(infos))
	for i, info := range infos {
		t := tensor.New(info.DType, info.DefaultShape...)
		for j := range t.Len() {
			if info.Quantization != nil {
				t.SetInt(j, random.Int64())
			} else if info.DType.IsFloat() {
				t.SetFloat(j, 2*random.Float64()-1)
			}
		}
		inputs[i] = t
	}
	return inputs
}

func (r benchResult) print(w io.Writer) error {
	if r.Steps != nil {
		printProfile(w, r.Steps)
	}
	_, err := fmt.Fprintf(w, "median %.4g ms (min %.4g, 90%% %.4g) over %d runs, --threads %d; load %.3g ms, first run %.3g ms\n",
		r.MedianMS, r.MinMS, r.P90MS, r.Runs, r.Threads, r.LoadMS, r.FirstMS)
	return err
}
