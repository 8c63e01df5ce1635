package runner

import (
	"slices"
	"sync"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/tensor"
)

// state holds the variables, hash tables and recurrent states that last from one run to the next.
type state struct {
	sync.Mutex
	variables   map[string]variable
	initialized bool
}

type variable struct {
	value
	shared bool // something else may refer to its memory
}

func (s *state) reset() {
	s.Lock()
	defer s.Unlock()
	s.variables, s.initialized = nil, false
}

// replace assigns a variable, and returns its old tensor if that is free for other use.
func (s *state) replace(name string, v value) *tensor.Tensor {
	old := s.variables[name]
	if s.variables[name] = (variable{value: v}); old.shared {
		return nil
	}
	return old.tensor
}

// share returns a variable's value, whose memory is then never reused.
func (s *state) share(name string) value {
	v, ok := s.variables[name]
	if ok {
		s.variables[name] = variable{v.value, true}
	}
	return v.value
}

// lock gives the run the state until it ends.
func (x *execution) lock() {
	if x.locked {
		return
	}
	x.state.Lock()
	if x.locked = true; x.state.variables == nil {
		x.state.variables = map[string]variable{}
		for name, first := range x.firstValues {
			x.state.variables[name] = variable{value{tensor: first.Tensor()}, true}
		}
	}
}

func (x *execution) unlock() {
	if x.locked {
		x.locked = false
		x.state.Unlock()
	}
}

// initialize runs the module's initializers, once for each state.
func (x *execution) initialize() error {
	if len(x.initializers) == 0 {
		return nil
	}
	if x.lock(); x.state.initialized {
		return nil
	}
	for _, fn := range x.initializers {
		if _, err := x.call(x.routine(fn.Region(0)), nil, nil); err != nil {
			return err
		}
	}
	x.state.initialized = true
	return nil
}

// alreadyInitialized gives tfl.call_once its meaning during a run: initialize has called the function by then.
var alreadyInitialized = lower.Rules{"tfl.call_once": func(*lower.Context, *ir.Op, []*ir.Value) []*ir.Value { return nil }}

// findState notes the module's initializers, and the first values of its recurrent states.
// Without those, a first run would be compiled for a constant state and the second all over again.
func (p *program) findState(module *ir.Op) (err error) {
	if module == nil {
		return nil
	}
	p.firstValues = map[string]ir.DenseAttr{}
	symbols := ir.Symbols(module)
	add := func(op *ir.Op, name string) {
		if fn := symbols[name]; fn == nil || fn.Body() == nil || fn.Body().Last() == nil || len(fn.Body().Args()) > 0 {
			err = op.Errorf("names @%s, which is not a function without arguments", name)
		} else if !slices.Contains(p.initializers, fn) {
			p.initializers = append(p.initializers, fn)
		}
	}
	module.Walk(func(op *ir.Op) {
		switch op.Name() {
		case "tfl.call_once":
			add(op, op.Str("session_init_function"))
		case "tf_saved_model.session_initializer":
			names, _ := op.Attr("initializers").(ir.ArrayAttr)
			for _, attr := range names {
				name, _ := attr.(ir.SymbolAttr)
				add(op, string(name))
			}
		}
		for _, i := range tfl.StateOperands(op) {
			if i >= len(op.Operands()) {
				break
			}
			if first, ok := op.Operand(i).Dense(); ok {
				p.firstValues[tfl.StateName(op, i)] = first
			}
		}
	})
	return err
}
