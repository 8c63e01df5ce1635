package hloquant

import (
	"fmt"
	"path"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/ir"
)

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
					if insertSaver(block, path.Join(folder, fmt.Sprintf("%s_%d.pb", fn.Symbol(), files)), ignored) {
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

func insertSaver(block *ir.Block, file string, ignored []string) bool {
	var statistics []*ir.Value
	var ids, methods ir.ArrayAttr
	for op := range block.Ops() {
		if op.Is(tf.Aggregator) && !slices.Contains(ignored, op.Str("id")) {
			statistics = append(statistics, op.Results()[1:]...)
			ids, methods = append(ids, op.Attr("id")), append(methods, ir.I32Attr(op.Int("calibration_method")))
		}
	}
	if ids != nil {
		ir.Before(block.Last()).Op(tf.StatisticsSaver, nil, ir.Attrs{"output_file_path": ir.StringAttr(file), "ids": ids, "calibration_methods": methods}, statistics...)
	}
	return ids != nil
}
