// Package graph holds the passes that prepare TensorFlow graphs for devices and runtimes.
// They share one analysis of resources and side effects (alias.go, effects.go) and one way of outlining (outline.go).
package graph

import (
	"flag"

	"github.com/quern-ml/quern/internal/dialect/tfdevice"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/pass/executor"
	"github.com/quern-ml/quern/internal/pass/generic"
	"github.com/quern-ml/quern/internal/rewrite"
)

// Passes are those whose result quern or TensorFlow can run.
var Passes = []rewrite.Pass{
	{Name: "tf-device-decompose-resource-ops", Summary: "Turn optimizer and other in-place variable ops into reads, arithmetic and assignments", Setup: rewrite.Plain(decomposeEverywhere)},
	{Name: "tf-device-decompose-resource-ops-in-cluster", Summary: "The same, only in device clusters and the functions that they reach", Setup: rewrite.Plain(decomposeInClusters)},
	{Name: "tf-executor-convert-control-to-data-outputs", Summary: "Order a loop body's effects by one loop value for each group of resources, so that iterations overlap", Setup: func(options *flag.FlagSet) rewrite.Run {
		perDevice := options.Bool("composite-tpuexecute-side-effects", false, "order ops on composite devices' resources only within their own device")
		return func(module *ir.Op) error {
			controlToData(module, *perDevice)
			return nil
		}
	}},
	{Name: "tf-executor-split-into-island-per-op", Summary: "Give each op its own island; run tf-executor-update-control-dependencies next to order ops with unknown effects", Setup: rewrite.Plain(splitIslands)},
	{Name: "tf-executor-update-control-dependencies", Summary: "Add the control edges that keep side effects in the order of the text", Setup: rewrite.Plain(updateControlEdges)},
	{Name: "tf-launch-to-device-attribute", Summary: "Replace each tf_device.launch with its ops, placed on its device", Setup: func(options *flag.FlagSet) rewrite.Run {
		keepIslands := options.Bool("legacy-graph-export", true, "if false, tf-executor-split-into-island-per-op follows")
		return func(module *ir.Op) error {
			if err := launchesToAttributes(module); err != nil || *keepIslands {
				return err
			}
			return splitIslands(module)
		}
	}},
	{Name: "tf-resource-device-inference", Summary: "Carry the device of each resource to its identities and through calls", Setup: rewrite.Plain(inferResourceDevices)},
	{Name: "tf-remove-unused-while-results", Summary: "Drop the values of a loop that nothing needs", Setup: rewrite.Plain(removeUnusedLoopValues)},
	{Name: "tf-mlrt-while-to-map-fn", Summary: "Turn a loop that fills lists item by item into a map_fn, whose iterations run in parallel", Setup: rewrite.Plain(whilesToMapFns)},
}

// ForOtherRuntimes are the passes that only emit IR for XLA, a TPU or TFRT.
var ForOtherRuntimes = []rewrite.Pass{
	{Name: "tf-tpu-cluster-formation", Summary: "Gather the ops of each TPU computation into a cluster, and replicate it", Setup: rewrite.Plain(formClusters)},
	{Name: "tf-device-cluster-outlining", Summary: "Move the body of each cluster into a function", Setup: outlining(tfdevice.Cluster, tfdevice.ClusterFunc)},
	{Name: "tf-device-launch-outlining", Summary: "Move the body of each launch into a function", Setup: outlining(tfdevice.Launch, tfdevice.LaunchFunc)},
	{Name: "tf-xla-rewrite", Summary: "Replace each outlined cluster with tf.XlaLaunch", Setup: rewrite.Plain(rewriteToXlaLaunch)},
	{Name: "tf-to-tfrt", Summary: "Lower functions, calls, If, Case, While and plain ops to TFRT's fallback kernels and chains", Setup: toTFRT},
	{Name: "tf-executor-to-tfrt-pipeline", Summary: "Turn graphs into functions, inline, drop unused loop values, and run tf-to-tfrt", Setup: executorToTFRT},
}

func outlining(name, callName string) func(*flag.FlagSet) rewrite.Run {
	return rewrite.Plain(func(module *ir.Op) error { return outlineAll(module, name, callName) })
}

func toTFRT(options *flag.FlagSet) rewrite.Run {
	var l tfrtLowering
	options.StringVar(&l.device, "default-device", "/job:localhost/replica:0/task:0/device:CPU:0", "for ops that name none")
	options.BoolVar(&l.parallelLoops, "enable-while-parallel-iterations", false, "keep each loop's parallel_iterations, instead of 1")
	threshold := options.Int("tfrt-cost-threshold", 1, "the cost below which the runtime runs ops on one thread")
	return func(module *ir.Op) error {
		module.SetAttr("tfrt.cost_threshold", ir.I64Attr(*threshold))
		return l.run(module)
	}
}

func executorToTFRT(options *flag.FlagSet) rewrite.Run {
	lower := toTFRT(options)
	decompose := options.Bool("decompose-resource-ops", false, "run tf-device-decompose-resource-ops first")
	optimize := options.Bool("enable-optimizer", true, "merge repeated ops first")
	return func(module *ir.Op) error {
		if err := rewrite.RunPipeline(module, "tf-functionalize-control-flow, tf-executor-graph-pruning, tf-executor-to-functional-conversion", executor.Passes, nil); err != nil {
			return err
		}
		for _, run := range []rewrite.Run{generic.Inline, removeUnusedLoopValues} {
			if err := run(module); err != nil {
				return err
			}
		}
		if *decompose {
			if err := decomposeEverywhere(module); err != nil {
				return err
			}
		}
		if *optimize {
			rewrite.CSE(module)
		}
		if err := lower(module); err != nil {
			return err
		}
		return generic.Inline(module)
	}
}
