package executor

import (
	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/pass/generic"
)

func mapSymbols(attr ir.Attr, rename func(string) string) ir.Attr {
	if list, ok := attr.(ir.ArrayAttr); ok {
		renamed := make(ir.ArrayAttr, len(list))
		for i, item := range list {
			renamed[i] = mapSymbols(item, rename)
		}
		return renamed
	}
	name, _ := attr.(ir.SymbolAttr)
	return ir.SymbolAttr(rename(string(name)))
}

// useOnce gives each call its own copy of its callee.
func useOnce(module *ir.Op) (err error) {
	symbols, called := ir.NewSymbolTable(module), map[*ir.Op]bool{}
	funcs, copied := ir.Funcs(module), 0
	if err := refuseRecursion(funcs, symbols); err != nil {
		return err
	}
	for i := 0; i < len(funcs) && err == nil; i++ {
		funcs[i].Walk(func(op *ir.Op) {
			attrs, _ := tf.CalleeAttrs(op)
			for _, attr := range attrs {
				op.SetAttr(attr, mapSymbols(op.Attr(attr), func(name string) string {
					fn := symbols.Get(name)
					if !called[fn] || !fn.Is(ir.FuncOp) || fn.Body() == nil || err != nil {
						called[fn] = true
						return name
					}
					fn = fn.Clone(ir.Mapping{})
					fn.MakePrivate()
					symbols.Add(fn)
					if fn.Walk(func(*ir.Op) { copied++ }); copied > generic.MaxInlinedOps {
						err = op.Errorf("needs more than %d ops of copied functions", generic.MaxInlinedOps)
					}
					funcs, called[fn] = append(funcs, fn), true
					return fn.Symbol()
				}))
			}
		})
	}
	return err
}

func refuseRecursion(funcs []*ir.Op, symbols *ir.SymbolTable) (err error) {
	finished := map[*ir.Op]bool{}
	var visit func(fn *ir.Op)
	visit = func(fn *ir.Op) {
		if done, started := finished[fn]; started || fn == nil {
			if started && !done && err == nil {
				err = fn.Parent().Errorf("has a cycle of calls through @%s, and a recursive call graph cannot be transformed", fn.Symbol())
			}
			return
		}
		finished[fn] = false
		fn.Walk(func(op *ir.Op) {
			names, _ := tf.Callees(op)
			for _, name := range names {
				visit(symbols.Get(name))
			}
		})
		finished[fn] = true
	}
	for _, fn := range funcs {
		visit(fn)
	}
	return err
}

// flow follows values that are passed on unchanged, into functions and loops and out again.
type flow struct {
	symbols map[string]*ir.Op
	callers map[string][]*ir.Op
}

func newFlow(module *ir.Op) flow {
	f := flow{ir.Symbols(module), map[string][]*ir.Op{}}
	module.Walk(func(op *ir.Op) {
		names, _ := tf.Callees(op)
		for _, name := range names {
			f.callers[name] = append(f.callers[name], op)
		}
	})
	return f
}

// follow visits v and each value that it is passed on as, and returns their other uses.
func (f flow) follow(v *ir.Value, visit func(*ir.Value)) (uses []ir.Use) {
	seen := map[*ir.Value]bool{v: true}
	for pending := []*ir.Value{v}; len(pending) > 0; pending = pending[1:] {
		visit(pending[0])
		for _, use := range pending[0].Uses() {
			aliases := f.passedAs(use)
			if len(aliases) == 0 {
				uses = append(uses, use)
			}
			for _, alias := range aliases {
				if !seen[alias] {
					seen[alias], pending = true, append(pending, alias)
				}
			}
		}
	}
	return uses
}

func (f flow) passedAs(use ir.Use) (aliases []*ir.Value) {
	add := func(values []*ir.Value, i int) {
		if i >= 0 && i < len(values) {
			aliases = append(aliases, values[i])
		}
	}
	op := use.Op
	targets := []*ir.Op{op}
	if op.Is(ir.ReturnOp) {
		targets = f.callers[op.Parent().Symbol()]
	} else if op.Is("tf.Yield") {
		targets = []*ir.Op{op.Parent()}
	}
	for _, target := range targets {
		loop := target.Is("tf.While", "tf.WhileRegion")
		if loop || target != op || op.Is("tf.Identity", "tf.IdentityN") {
			add(target.Results(), use.Index)
		}
		if loop || target == op {
			names, first := tf.Callees(target)
			for _, name := range names {
				if fn := f.symbols[name]; fn != nil && fn.Body() != nil {
					add(fn.Body().Args(), use.Index-first)
				}
			}
		}
		if target.Is("tf.WhileRegion") {
			add(target.Region(0).Entry().Args(), use.Index)
			add(target.Region(1).Entry().Args(), use.Index)
		}
	}
	return aliases
}
