package ir

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// An op's Syntax is what follows its name, spaced as it prints. For example:
//
//	" $operand, dim = $dimension:int<attrs> : <functional>"
//
//	$name       a declared operand (all of them, if it is variadic), or else an attribute in its usual form
//	$name:hook  an attribute in the form that a hook gives it
//	<hook>      whatever a hook reads and writes
//	{{…}}       a part that is there only if its first $name is, or if its first hook has something to show
//
// The rest is punctuation and keywords. A hook comes from the op's Hooks, or else from syntax_hooks.go.

// Hook is one part of a custom syntax. In the form $name:hook, attr is that name; in <hook> it is "".
type Hook struct {
	Parse func(p *Parser, s *OpState, attr string)
	Print func(p *Printer, op *Op, attr string)
	// Fits, if set, reports whether the hook can show the op faithfully. If not, the op prints in the generic form.
	Fits func(op *Op, attr string) bool
	// Present, if set, reports whether the optional part that starts with the hook is printed.
	Present func(op *Op) bool
	// Attrs names further attributes that the hook shows, which <attrs> leaves out.
	Attrs []string
}

// Hooks holds hooks by name.
type Hooks map[string]Hook

// element is a hook, an optional part, or else literal text.
type element struct {
	hook     *Hook
	name     string // of the hook's operand or attribute
	starter  string // the token that a hook's text starts with, if that is known
	optional []element
	text     string
	tokens   []string
}

var syntaxPatterns = sync.OnceValues(func() (part, token *regexp.Regexp) {
	return regexp.MustCompile(`\{\{(.*?)\}\}|\$(\w+)(?::(\w+))?|<([\w-]+)>`), regexp.MustCompile(`\w+|->|\S`)
})

type syntaxCompiler struct {
	def   *OpDef
	shown []string // the attributes that have a place of their own
}

func compileSyntax(def *OpDef) []element {
	if def.Syntax == "" {
		return nil
	}
	return (&syntaxCompiler{def: def}).compile(def.Syntax)
}

func (c *syntaxCompiler) compile(syntax string) (elements []element) {
	part, token := syntaxPatterns()
	for syntax != "" {
		match := part.FindStringSubmatch(syntax)
		literal := syntax
		if syntax = ""; match != nil {
			literal, syntax, _ = strings.Cut(literal, match[0])
		}
		if literal != "" {
			elements = append(elements, element{text: literal, tokens: token.FindAllString(literal, -1)})
		}
		if match != nil {
			elements = append(elements, c.element(match[1], match[2], match[3]+match[4]))
		}
	}
	return elements
}

func (c *syntaxCompiler) element(optional, name, hookName string) element {
	operands := c.def.derived.operands
	switch i := operands.index(name); {
	case optional != "":
		return element{optional: c.compile(optional)}
	case i >= 0:
		return element{hook: operandHook(operands[i]), name: name, starter: "%"}
	case hookName == "attrs" || hookName == "attributes":
		return element{hook: c.attrsHook(hookName == "attributes")}
	case hookName == "":
		hookName = "attr"
	}
	hook, ok := c.def.Hooks[hookName]
	if !ok {
		if hook, ok = builtinHooks[hookName]; !ok {
			panic("ir: the syntax of " + c.def.Name + " names the unknown hook " + hookName)
		}
	}
	c.shown = append(append(c.shown, name), hook.Attrs...)
	return element{hook: &hook, name: name, starter: hookStarters[hookName]}
}

func operandHook(g group) *Hook {
	return &Hook{
		Parse: func(p *Parser, s *OpState, _ string) {
			if g.variadic {
				p.Operands(s)
			} else if !g.optional || p.Peek("%") {
				s.Operands = append(s.Operands, p.Operand())
			}
		},
		Print:   func(p *Printer, op *Op, name string) { p.Values(op.OperandGroup(name)) },
		Present: func(op *Op) bool { return len(op.OperandGroup(g.name)) > 0 },
	}
}

// attrsHook is <attrs>, the dictionary of the attributes that have no other place, and <attributes>, which puts that word first.
func (c *syntaxCompiler) attrsHook(keyword bool) *Hook {
	if keyword {
		return &Hook{
			Parse: func(p *Parser, s *OpState, _ string) { p.KeywordAttrDict(s) },
			Print: func(p *Printer, op *Op, _ string) { p.KeywordAttrDict(op, c.shown...) },
		}
	}
	return &Hook{
		Parse: func(p *Parser, s *OpState, _ string) { p.AttrDict(s) },
		Print: func(p *Printer, op *Op, _ string) { p.AttrDict(op, c.shown...) },
	}
}

// KeywordAttrDict reads "attributes {…}", if that comes next, into the op's attributes.
func (p *Parser) KeywordAttrDict(s *OpState) {
	if p.Accept("attributes") {
		if !p.Peek("{") {
			p.expected("'{'")
		}
		p.AttrDict(s)
	}
}

func (p *Parser) elements(s *OpState, elements []element) {
	for i := range elements {
		switch e := &elements[i]; {
		case e.hook != nil:
			e.hook.Parse(p, s, e.name)
		case e.optional == nil:
			p.Expect(e.tokens...)
		case p.starts(e.optional):
			p.elements(s, e.optional)
		}
	}
}

// starts reports whether an optional part comes next, by all the literal tokens that lead it.
func (p *Parser) starts(elements []element) bool {
	pos, end := p.pos, p.end
	defer func() { p.pos, p.end = pos, end }()
	for _, e := range elements {
		if e.hook != nil {
			return e.starter == "" || p.Peek(e.starter)
		}
		for _, token := range e.tokens {
			if !p.Accept(token) {
				return false
			}
		}
	}
	return true
}

func (p *Printer) elements(op *Op, elements []element) {
	for i := range elements {
		switch e := &elements[i]; {
		case e.hook != nil:
			e.hook.Print(p, op, e.name)
		case e.optional == nil:
			p.Text(e.text)
		case op.shows(e.optional):
			p.elements(op, e.optional)
		}
	}
}

func (op *Op) shows(optional []element) bool {
	e := optional[slices.IndexFunc(optional, func(e element) bool { return e.hook != nil })]
	if e.hook.Present != nil {
		return e.hook.Present(op)
	}
	return op.Attrs.Get(e.name) != nil
}

func (op *Op) fitsSyntax() bool {
	return len(op.successors) == op.Def.Successors && op.checkDeclared() == nil && op.fits(op.Def.derive().syntax)
}

func (op *Op) fits(elements []element) bool {
	for i := range elements {
		e := &elements[i]
		if e.hook != nil && e.hook.Fits != nil && !e.hook.Fits(op, e.name) || e.optional != nil && op.shows(e.optional) && !op.fits(e.optional) {
			return false
		}
	}
	return true
}
