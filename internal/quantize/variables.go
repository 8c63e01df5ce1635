package quantize

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/quant"
	"github.com/quern-ml/quern/internal/ir"
	passquant "github.com/quern-ml/quern/internal/pass/quant"
)

const (
	readOp   = "tfl.read_variable"
	assignOp = "tfl.assign_variable"
)

// variable is a real tensor that lasts between runs. TFLite stores it as it is, so everything in it must have one type.
type variable struct {
	// reads and writes are in the function that is being quantized.
	reads, writes []*ir.Op
	// resets assign constants, anywhere in the module.
	resets []*ir.Op
	// shared says that an op beyond those may use it.
	shared bool
}

func isReset(op *ir.Op) bool { return op.Is(assignOp) && passquant.IsRealConst(op.Operand(1)) }

// variablesOf returns the variables whose values fn reads or writes, and nothing else sees or changes.
func variablesOf(fn *ir.Op) []*variable {
	var all []*variable
	byName := map[[2]string]*variable{}
	for _, op := range fn.Parent().Inside() {
		if !op.Is(readOp, assignOp) || len(passquant.Reals(op.Operands(), op.Results())) == 0 {
			continue
		}
		handle := handleOf(op.Operand(0))
		if handle == nil { // it could be any of them
			return nil
		}
		name := [2]string{handle.Str("container"), handle.Str("shared_name")}
		if byName[name] == nil {
			byName[name] = &variable{}
			all = append(all, byName[name])
		}
		switch v := byName[name]; {
		case isReset(op):
			v.resets = append(v.resets, op)
		case op.Enclosing(ir.FuncOp) != fn:
			v.shared = true
		case op.Is(readOp):
			v.reads = append(v.reads, op)
		default:
			v.writes = append(v.writes, op)
		}
	}
	return slices.DeleteFunc(all, func(v *variable) bool { return v.shared || len(v.accesses()) == 0 })
}

// handleOf returns the op that names a variable, through the loops that pass it on unchanged, or nil.
func handleOf(v *ir.Value) *ir.Op {
	if loop := owner(v); loop.Is("tfl.while") {
		if body := loop.Region(1).Entry(); body.Last().Operand(v.Index()) == body.Arg(v.Index()) {
			return handleOf(loop.Operand(v.Index()))
		}
	}
	return v.From("tfl.var_handle")
}

func (v *variable) accesses() []*ir.Op { return slices.Concat(v.reads, v.writes) }

// values lists what is read from the variable and written to it.
func (v *variable) values() (values []*ir.Value) {
	for _, op := range v.accesses() {
		values = append(values, passquant.Reals(op.Operands(), op.Results())...)
	}
	return values
}

// settleVariables gives all the reads and writes of a variable one mode, which is float if they disagree.
func (m *model) settleVariables() {
	settled := map[*ir.Op]bool{}
	for _, v := range variablesOf(m.fn) {
		ops := v.accesses()
		storage := Mode(ops[0].Str(modeAttr)).activations()
		mixed := slices.ContainsFunc(ops, func(op *ir.Op) bool { return Mode(op.Str(modeAttr)).activations() != storage })
		for _, op := range ops {
			if settled[op] = true; mixed && Mode(op.Str(modeAttr)) != Float32 {
				setMode(op, Float32, "its variable's other users have another type")
			}
		}
	}
	for _, op := range m.fn.Inside() {
		if op.Is(readOp, assignOp) && isLayer(op) && !settled[op] {
			setMode(op, Float32, "its variable may be shared with another signature")
		}
	}
}

// joinVariables puts each variable's values in one group, whose range also covers the constants that it is reset to.
func (p *plan) joinVariables() {
	for _, v := range variablesOf(p.fn) {
		values := v.values()
		p.join(values...)
		for _, reset := range v.resets {
			r, _ := p.seen(reset.Operand(1))
			if r.Finite() {
				p.required[values[0]] = p.required[values[0]].Union(r)
			}
		}
	}
}

// storeVariables makes the variables hold integers: quantize(read) → read, and assign(dequantize(x)) → assign(x).
func storeVariables(fn *ir.Op) {
	for _, v := range variablesOf(fn) {
		t, ok := passquant.TypeOf(v.values()[0])
		if !ok || !Mode(v.accesses()[0].Str(modeAttr)).Calibrated() {
			continue
		}
		for _, read := range v.reads {
			passquant.StoreAs(read.Result(0), t)
		}
		for _, write := range v.writes {
			write.SetOperand(1, passquant.Quantized(ir.Before(write), write.Operand(1), t, ""))
		}
		for _, reset := range v.resets {
			real, b := reset.Operand(1), ir.Before(reset)
			b.Loc = real.Op().Loc
			if reset.SetOperand(1, passquant.QConst(b, ir.Dense(quant.Quantize(real.Const(), t)), t)); !real.Used() {
				real.Op().Erase()
			}
		}
	}
}
