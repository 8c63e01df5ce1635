package hloquant

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/quant"
	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/ir"
	passquant "github.com/quern-ml/quern/internal/pass/quant"
)

// minMax is the number by which TensorFlow knows that calibration method.
const minMax = 1

// insertAggregators marks the operands and the result of each lifted call to be measured.
func insertAggregators(module *ir.Op) error {
	measured := ir.Mapping{}
	measure := func(v *ir.Value, id string) *ir.Value {
		if measured[v] == nil {
			b, scalar := passquant.Behind(v), ir.Tensor(ir.F32)
			for op := v.Block().First(); v.Op() == nil && op.Has(ir.Constant); op = op.Next() {
				b = ir.After(op) // constants lead their block
			}
			output := b.Op(tf.Aggregator, []ir.Type{v.Type, scalar, scalar, ir.Tensor(ir.I64, 0)}, ir.Attrs{
				"id": ir.StringAttr(fmt.Sprint(id, "_calibration_method_", minMax)), "calibration_method": ir.I32Attr(minMax),
				"num_bins": ir.I32Attr(0), "min_percentile": ir.F32Attr(0), "max_percentile": ir.F32Attr(0),
			}, v).Result(0)
			measured[v], measured[output] = output, output
		}
		return measured[v]
	}
	for _, call := range liftedCalls(module) {
		for i, v := range call.Operands() {
			if passquant.IsReal(v) && !passquant.IsRealConst(v) {
				call.SetOperand(i, measure(v, fmt.Sprint(call.Str(entryAttr), "_arg_", i)))
			}
		}
		for _, v := range passquant.Reals(call.Results()) {
			output := measure(v, call.Str(entryAttr))
			v.ReplaceUsesIf(output, func(use ir.Use) bool { return use.Op != output.Op() })
		}
	}
	return nil
}

// recordRanges is aggregator(x) → stats(x), or just x if it was not measured.
func recordRanges(module *ir.Op) error {
	for _, op := range passquant.OpsOf(module) {
		if !op.Is(tf.Aggregator) {
			continue
		}
		x := op.Operand(0)
		if op.Attr("min") != nil && op.Attr("max") != nil {
			x = ir.Before(op).Value(quant.TFStats, x.Type, ir.Attrs{"layerStats": quant.StatsAttr(quant.Range{Min: op.Float("min"), Max: op.Float("max")})}, x)
		}
		if op.Result(0).ReplaceUses(x); !op.Used() {
			op.Erase()
		}
	}
	return nil
}

// insertSavers ends each block that has aggregators with an op that writes their statistics to a file.
func insertSavers(module *ir.Op, folder string, ignored []string) {
	callers, saving := map[string][]*ir.Op{}, []*ir.Op(nil)
	for _, fn := range ir.Funcs(module) {
		files := 0
		fn.Walk(func(op *ir.Op) {
			for _, attr := range op.Attrs {
				if callee, ok := attr.Value.(ir.SymbolAttr); ok {
					callers[string(callee)] = append(callers[string(callee)], op)
				}
			}
			for _, region := range op.Regions() {
				for _, block := range region.Blocks() {
					if insertSaver(block, filepath.Join(folder, fmt.Sprintf("%s_%d.pb", fn.Symbol(), files)), ignored) {
						files, saving = files+1, append(saving, op)
					}
				}
			}
		})
	}
	// Whatever holds or calls a saver now has an effect, and must not be pruned.
	for seen := map[*ir.Op]bool{module: true}; len(saving) > 0; saving = saving[1:] {
		if op := saving[0]; !seen[op] {
			if op.Bool("is_stateless") {
				op.SetAttr("is_stateless", ir.BoolAttr(false))
			}
			seen[op], saving = true, append(append(saving, op.Parent()), callers[op.Symbol()]...)
		}
	}
}

func insertSaver(block *ir.Block, path string, ignored []string) bool {
	var statistics []*ir.Value
	var ids, methods ir.ArrayAttr
	for op := range block.Ops() {
		if op.Is(tf.Aggregator) && !slices.Contains(ignored, op.Str("id")) {
			statistics = append(statistics, op.Results()[1:]...)
			ids, methods = append(ids, op.Attr("id")), append(methods, ir.I32Attr(op.Int("calibration_method")))
		}
	}
	if ids != nil {
		ir.Before(block.Last()).Op(tf.StatisticsSaver, nil, ir.Attrs{"output_file_path": ir.StringAttr(path), "ids": ids, "calibration_methods": methods}, statistics...)
	}
	return ids != nil
}
