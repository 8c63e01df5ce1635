package ir

import (
	"strconv"
	"strings"
)

// SymbolsUsed calls use with the name in each symbol reference among op's own attributes, however deeply it is nested.
func (op *Op) SymbolsUsed(use func(name string)) { symbolsIn(op.Attrs, use) }

func symbolsIn(attr Attr, use func(name string)) {
	switch a := attr.(type) {
	case SymbolAttr:
		root, _, _ := strings.Cut(string(a), nestedSymbol)
		use(root)
	case ArrayAttr:
		for _, item := range a {
			symbolsIn(item, use)
		}
	case DictAttr:
		for _, entry := range a {
			symbolsIn(entry.Value, use)
		}
	case DialectAttr:
		if strings.Contains(a.Body, "@") {
			// A body that is not made of MLIR's tokens refers to nothing past the fault.
			_ = ParseText(a.Body, func(p *Parser) { p.symbols(use) })
		}
	}
}

func (p *Parser) symbols(use func(name string)) {
	for p.pos < len(p.text) {
		switch p.next() {
		case '@':
			use(p.Symbol())
		case '"':
			p.Quoted()
		default:
			p.take(p.pos + 1)
		}
	}
}

// SymbolTable finds a module's symbols by name, and names new ones.
type SymbolTable struct {
	module  *Op
	symbols map[string]*Op
	suffix  int
}

// NewSymbolTable returns the table of what a module holds now.
func NewSymbolTable(module *Op) *SymbolTable {
	return &SymbolTable{module: module, symbols: Symbols(module)}
}

// Get returns the named symbol, or nil.
func (t *SymbolTable) Get(name string) *Op { return t.symbols[name] }

// Add appends a symbol to the module, unless it is there already. A name that is taken gets a suffix: _0, _1, ….
func (t *SymbolTable) Add(symbol *Op) {
	name := symbol.Symbol()
	for base := name; t.symbols[name] != nil; t.suffix++ {
		name = base + "_" + strconv.Itoa(t.suffix)
	}
	symbol.SetAttr("sym_name", StringAttr(name))
	if t.symbols[name] = symbol; symbol.block == nil {
		t.module.Body().Append(symbol)
	}
}

// SymbolUsers returns the ops that refer to each symbol of a module.
func SymbolUsers(module *Op) map[string][]*Op {
	users := map[string][]*Op{}
	module.Walk(func(op *Op) { op.SymbolsUsed(func(name string) { users[name] = append(users[name], op) }) })
	return users
}
