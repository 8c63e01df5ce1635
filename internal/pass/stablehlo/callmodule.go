package stablehlo

import (
	"errors"
	"fmt"
	"slices"

	hlo "github.com/quern-ml/quern/internal/dialect/stablehlo"
	"github.com/quern-ml/quern/internal/format/bytecode"
	"github.com/quern-ml/quern/internal/ir"
	lowerhlo "github.com/quern-ml/quern/internal/lower/stablehlo"
	"github.com/quern-ml/quern/internal/pass/generic"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// inlineCalledModules replaces each tf.XlaCallModule, the op in which jax2tf wraps a model, with the program that it holds.
func inlineCalledModules(module *ir.Op) error {
	var failures []error
	module.Walk(func(op *ir.Op) {
		if !op.Is("tf.XlaCallModule") || op.Str("module") == "" {
			return
		}
		if err := inlineCalledModule(op); err != nil {
			failures = append(failures, op.Errorf("%w", err))
		}
	})
	return errors.Join(failures...)
}

func inlineCalledModule(call *ir.Op) error {
	inner, err := bytecode.Read([]byte(call.Str("module")))
	if err == nil {
		err = InlineAll(inner)
	}
	if err != nil {
		return fmt.Errorf("holds a module that cannot be read: %w", err)
	}
	main := inner.Resolve("main")
	if !main.Is(ir.FuncOp) || main.Body() == nil {
		return errors.New("holds a module without @main")
	}
	if platforms, _ := call.Attr("platforms").(ir.ArrayAttr); len(platforms) > 1 && len(main.Body().Args()) > 0 {
		choosePlatform(main, max(slices.Index(platforms, ir.Attr(ir.StringAttr("CPU"))), 0))
	}
	if len(main.Body().Args()) != len(call.Operands()) || len(main.Body().Last().Operands()) != len(call.Results()) {
		return fmt.Errorf("holds a function of type %v, which has ordered effects or does not match the call", main.Signature())
	}
	generic.InlineCall(call, main)
	return nil
}

// choosePlatform fixes the first argument of a program that was exported for several platforms.
func choosePlatform(main *ir.Op, index int) {
	arg := main.Body().Arg(0)
	arg.ReplaceUses(ir.AtStart(main.Body()).Constant(hlo.Constant, ir.Dense(tensor.Scalar(int64(index)).Convert(arg.DType()))))
	main.Body().RemoveArg(0)
	main.SyncSignature()
}

// InlineAll leaves a module whose public functions refer to no other.
func InlineAll(module *ir.Op) error {
	if err := rewrite.Apply(module, []rewrite.Pattern{{Root: "stablehlo.composite", Rewrite: openComposite}}); err != nil {
		return err
	}
	return generic.Inline(module)
}

// composite → the CHLO op that it stands for, if that is simpler, or else a call of its decomposition
func openComposite(b *ir.Builder, op *ir.Op) bool {
	name, attrs := lowerhlo.Native(op)
	if name == "" {
		name, attrs = "func.call", ir.DictAttr{{Name: "callee", Value: op.Attr("decomposition")}}
	}
	return rewrite.Replace(op, b.Insert(ir.NewOp(name, op.Loc, op.Operands(), ir.TypesOf(op.Results()), attrs)).Results()...)
}
