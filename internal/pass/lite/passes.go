// Package lite turns a program into TFLite's builtin ops, and then into as few of them as it can.
//
// The prepare files normalize tf ops, the legalize files map them to tfl ops one for one, the raise files rebuild all
// other ops from their meaning in core, and the optimize files fuse and simplify. kernels.go says what TFLite can run.
package lite

import (
	"flag"
	"fmt"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/pass/fold"
	"github.com/quern-ml/quern/internal/rewrite"
)

// Passes lists the passes of this package, in the order in which a conversion runs them.
var Passes = []rewrite.Pass{
	{Name: "tf-layout-optimization", Summary: "Make image ops keep their channels last, between transposes", Setup: setupLayout},
	{Name: "tfl-identify-dilated-conv", Summary: "Turn space-to-batch, convolution and batch-to-space into one dilated convolution", Setup: sweeping(on(identifyDilation, "tf.BatchToSpaceND"))},
	{Name: "tfl-raise-custom-ops", Summary: "Wrap each unknown tf op in tfl.custom_tf, which rewrites leave alone", Setup: setupCustom},
	{Name: "tfl-prepare-tf", Summary: "Normalize convolutions, batch norms, slices and fake-quant ops for legalization", Setup: setupPrepare},
	{Name: "tfl-legalize-tf-while", Summary: "Turn tf loops and branches into tfl.while and tfl.if", Setup: sweeping(controlPatterns)},
	{Name: "tfl-legalize-variables-tf", Summary: "Turn tf resource variables into TFLite's", Setup: sweeping(variablePatterns)},
	{Name: "tfl-legalize-hashtables-tf", Summary: "Turn tf hash tables between strings and int64 into TFLite's", Setup: sweeping(on(legalizeTable, "tf.HashTableV2"))},
	{Name: "tfl-insert-call-once-op", Summary: "Make each entry function run the session's initializers once", Setup: rewrite.Plain(insertCallOnce)},
	{Name: "tfl-legalize-tf", Summary: "Replace each tf op for which TFLite has a kernel by its tfl op", Setup: setupLegalize},
	{Name: "tfl-optimize", Summary: "Fuse scales, biases, activations and padding, and simplify", Setup: setupOptimize},
	{Name: "tfl-optimize-broadcast-like", Summary: "Put broadcasts and fills off until an op needs their copies", Setup: rewrite.Plain(func(module *ir.Op) error {
		return rewrite.Apply(module, broadcastPatterns)
	})},
	{Name: "tfl-optimize-batch-matmul", Summary: "Use fully_connected for stored weights and batch_matmul for computed matrices", Setup: rewrite.Plain(func(module *ir.Op) error {
		return rewrite.Apply(module, fold.Patterns(fold.Rules...), denseOrBatchedPatterns)
	})},
	{Name: "tfl-push-transpose-through-ewise", Summary: "Move transposes past the ops that do not mind them, so that they cancel", Setup: setupSink},
	{Name: "tfl-fuse-lstm", Summary: "Turn a loop over the steps of an LSTM into the fused op", Setup: sweeping(on(fuseLSTM, "tfl.while"))},
	{Name: "tfl-raise-core", Summary: "Rebuild each op that TFLite cannot run from builtins that it can", Setup: rewrite.Plain(func(module *ir.Op) error { return Raise(module, fold.Rules...) })},
	{Name: "tfl-runtime-verify", Summary: "List every op that TFLite cannot run", Setup: setupVerify},
}

func sweeping(patterns []rewrite.Pattern) func(*flag.FlagSet) rewrite.Run {
	return rewrite.Plain(func(module *ir.Op) error { return sweep(module, patterns) })
}

// sweep tries the patterns once at each op, and at each op that they create, and then erases what nothing uses.
// Unlike rewrite.Apply it moves no constant.
func sweep(root *ir.Op, patterns ...[]rewrite.Pattern) error {
	byRoot := map[string][]rewrite.Pattern{}
	for _, p := range slices.Concat(patterns...) {
		byRoot[p.Root] = append(byRoot[p.Root], p)
	}
	var visit func(op *ir.Op)
	visit = func(op *ir.Op) {
		for _, p := range byRoot[op.Name()] {
			if op.Block() == nil {
				return
			}
			var created []*ir.Op
			b := ir.Before(op)
			b.Created = func(fresh *ir.Op) { created = append(created, fresh) }
			if p.Rewrite(b, op) {
				created = append(created, op) // it may have been changed in place
			}
			for _, fresh := range created {
				visit(fresh)
			}
		}
	}
	for _, op := range root.Inside() {
		visit(op)
	}
	rewrite.EraseDead(root)
	return nil
}

func setupLayout(options *flag.FlagSet) rewrite.Run {
	format := options.String("force-data-format", "NHWC", "the layout to use; TFLite has only NHWC")
	return func(module *ir.Op) error {
		if *format != "NHWC" {
			return fmt.Errorf("tf-layout-optimization: cannot force the layout %q, only NHWC", *format)
		}
		return sweep(module, channelsLastPatterns)
	}
}

func setupSink(options *flag.FlagSet) rewrite.Run {
	careful := options.Bool("only-if-fewer", false, "leave a function as it is unless that cancels transposes")
	return rewrite.EachFunc(func(fn *ir.Op) error { return sinkTransposes(fn, *careful) })
}

func setupVerify(options *flag.FlagSet) rewrite.Run {
	onlyBuiltins := options.Bool("only-builtins", false, "also list each op of another dialect")
	return func(module *ir.Op) error { return verify(module, *onlyBuiltins) }
}

func setupCustom(options *flag.FlagSet) rewrite.Run {
	names := options.String("test-raise-tf-targets", "", "known ops to wrap as well, separated by commas")
	return rewrite.EachFunc(func(fn *ir.Op) error {
		wrapCustomOps(fn, strings.Split(*names, ","))
		return nil
	})
}

func fakeQuantOptions(options *flag.FlagSet) *fakeQuant {
	var f fakeQuant
	options.BoolVar(&f.exactBits, "use-fake-quant-num-bits", false, "keep to the number of bits that each fake-quant op states")
	return &f
}

func setupPrepare(options *flag.FlagSet) rewrite.Run {
	fake := fakeQuantOptions(options)
	return func(module *ir.Op) error {
		return rewrite.Apply(module, on(unwrapFakeQuant, "tfl.custom_tf"), fake.preparePatterns(), foldingAllButFilters(), preparePatterns)
	}
}

func setupLegalize(options *flag.FlagSet) rewrite.Run {
	fake := fakeQuantOptions(options)
	keepAsserts := options.Bool("preserve-assert-op", false, "keep tf.Assert, which TFLite cannot run")
	checked := options.Bool("run-tfl-runtime-verification", true, "leave an op as it is if TFLite has no kernel for its types")
	return func(module *ir.Op) error {
		patterns := slices.Concat(on(fake.legalize, fakeQuantOps...), on(roundWeightsAfterMoving, "tf.Transpose"), specialPatterns, counterpartPatterns(*checked))
		if !*keepAsserts {
			patterns = append(patterns, on(dropAssert, "tf.Assert", "tf.NoOp")...)
		}
		return sweep(module, patterns)
	}
}

func setupOptimize(options *flag.FlagSet) rewrite.Run {
	canonical := options.Bool("enable-canonicalization", true, "apply the canonical forms too")
	keepInputScales := options.Bool("disable-fuse-mul-and-fc", false, "leave a multiplication ahead of a convolution or dense layer out of its weights")
	return func(module *ir.Op) error { return optimize(module, *canonical, !*keepInputScales) }
}

func optimize(module *ir.Op, canonical, fuseInputScales bool) error {
	patterns := foldingAllButFilters()
	if canonical {
		patterns = append(patterns, Canonical...)
	} else {
		patterns = slices.DeleteFunc(patterns, func(p rewrite.Pattern) bool { return p.Root == pseudoConst })
	}
	patterns = slices.Concat(patterns, formulaPatterns(), algebraPatterns, activationPatterns, affinePatterns, matMulPatterns, shapePatterns, indexPatterns)
	if fuseInputScales {
		patterns = append(patterns, on(scaledInputIntoFilter, "tfl.conv_2d", "tfl.depthwise_conv_2d", "tfl.fully_connected")...)
	}
	// Some rewrites wait for a filter's values, and may then put off another scale.
	const rounds = 4
	for range rounds {
		if err := rewrite.Apply(module, patterns); err != nil || !computeFilters(module) {
			return err
		}
	}
	return sweep(module)
}
