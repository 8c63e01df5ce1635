package generic

import "github.com/quern-ml/quern/internal/ir"

// RemoveDeadSymbols erases the private symbols that cannot be reached from a public one.
func RemoveDeadSymbols(module *ir.Op) {
	removeUnreachable(module, func(symbol *ir.Op) bool { return !symbol.Public() })
}

// removeUnreachable erases the candidates that no other op of the module refers to, directly or by way of candidates.
func removeUnreachable(module *ir.Op, candidate func(symbol *ir.Op) bool) {
	unreached := map[string]*ir.Op{}
	var work []*ir.Op
	for op := range module.Body().Ops() {
		if op.Symbol() != "" && candidate(op) {
			unreached[op.Symbol()] = op
		} else {
			work = append(work, op)
		}
	}
	reach := func(name string) {
		if symbol := unreached[name]; symbol != nil {
			delete(unreached, name)
			work = append(work, symbol)
		}
	}
	module.SymbolsUsed(reach)
	for i := 0; i < len(work) && len(unreached) > 0; i++ {
		work[i].Walk(func(op *ir.Op) {
			op.SymbolsUsed(reach)
			if op.Is("tfl.call_once") { // names its function with a string
				reach(op.Str("session_init_function"))
			}
		})
	}
	for _, symbol := range unreached {
		symbol.Erase()
	}
}
