package ir

// The names of the ops that give a program its outline.
const (
	ModuleOp = "builtin.module"
	FuncOp   = "func.func"
	ReturnOp = "func.return"
)

// NewModule returns an empty module.
func NewModule() *Op {
	module := NewOp(ModuleOp, Loc{}, nil, nil, nil)
	module.AddRegion().AddBlock()
	return module
}

// NewFunc appends a public function with an empty entry block to a module.
func NewFunc(module *Op, name string, inputs, results []Type) *Op {
	attrs := Attrs{"sym_name": StringAttr(name), "function_type": TypeAttr{Func(inputs, results)}}
	fn := AtEnd(module.Body()).Op(FuncOp, nil, attrs)
	fn.AddRegion().AddBlock(inputs...)
	return fn
}

// NewPrivateFunc returns a private function that is in no module yet. Once its body is complete, call SyncSignature.
func NewPrivateFunc(name string, loc Loc, inputs []Type) *Op {
	fn := NewOp(FuncOp, loc, nil, nil, Attrs{"sym_name": StringAttr(name)}.Dict())
	fn.MakePrivate()
	fn.AddRegion().AddBlock(inputs...)
	return fn
}

// MakePrivate hides a symbol from outside its module.
func (op *Op) MakePrivate() { op.SetAttr("sym_visibility", StringAttr("private")) }

// Symbol returns the name that op defines, or "".
func (op *Op) Symbol() string { return op.Str("sym_name") }

// Public reports whether a symbol can be seen from outside its module.
func (op *Op) Public() bool {
	visibility := op.Str("sym_visibility")
	return visibility == "" || visibility == "public"
}

// Signature returns a function's declared type.
func (op *Op) Signature() FuncType {
	attr, _ := op.Attr("function_type").(TypeAttr)
	signature, _ := attr.Type.(FuncType)
	return signature
}

// SyncSignature sets a function's declared type from its arguments and what it returns.
func (op *Op) SyncSignature() {
	body := op.Body()
	op.SetAttr("function_type", TypeAttr{Func(TypesOf(body.Args()), TypesOf(body.Last().Operands()))})
}

// Enclosing returns op or the nearest op around it that has the given name, or nil.
func (op *Op) Enclosing(name string) *Op {
	for op != nil && op.Name() != name {
		op = op.Parent()
	}
	return op
}

// Resolve returns the symbol with the given name in op's module, or nil. It searches the module: for many names, use Symbols.
func (op *Op) Resolve(name string) *Op {
	if module := op.Enclosing(ModuleOp); module != nil {
		for each := range module.Body().Ops() {
			if each.Symbol() == name {
				return each
			}
		}
	}
	return nil
}

// Symbols returns a module's symbols by name.
func Symbols(module *Op) map[string]*Op {
	symbols := map[string]*Op{}
	for each := range module.Body().Ops() {
		if name := each.Symbol(); name != "" {
			symbols[name] = each
		}
	}
	return symbols
}

// Funcs returns a module's functions that have a body, in order.
func Funcs(module *Op) []*Op {
	var funcs []*Op
	for each := range module.Body().Ops() {
		if each.Is(FuncOp) && each.Body() != nil {
			funcs = append(funcs, each)
		}
	}
	return funcs
}
