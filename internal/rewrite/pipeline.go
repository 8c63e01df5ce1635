package rewrite

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/ir"
)

// Step is a pass with its options set.
type Step struct {
	Name string
	Run  Run
}

// Pipeline is passes to run in order.
type Pipeline []Step

// RunPipeline parses a pipeline and runs it. See ParsePipeline and Pipeline.Run.
func RunPipeline(module *ir.Op, text string, passes []Pass, after func(pass string) error) error {
	pipeline, err := ParsePipeline(text, passes)
	if err != nil {
		return err
	}
	return pipeline.Run(module, after)
}

// Run runs each step and then after, unless that is nil. It stops at the first error.
func (p Pipeline) Run(module *ir.Op, after func(pass string) error) error {
	for _, step := range p {
		err := step.run(module)
		if err == nil && after != nil {
			err = after(step.Name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// run turns a crash into an error: text can hold ops that verify and yet break what a pass takes for granted.
func (s Step) run(module *ir.Op) (err error) {
	defer func() {
		switch fault := recover().(type) {
		case nil:
		case runtime.Error:
			err = fmt.Errorf("pass %s cannot handle this module: %w (in %s)", s.Name, fault, crashSite())
		default:
			err = fmt.Errorf("pass %s cannot handle this module: %v (in %s)", s.Name, fault, crashSite())
		}
	}()
	return s.Run(module)
}

// crashSite names the innermost callers outside the runtime, for a bug report.
func crashSite() string {
	callers := make([]uintptr, 16)
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	var sites []string
	for more := true; more && len(sites) < 3; {
		var frame runtime.Frame
		if frame, more = frames.Next(); !strings.HasPrefix(frame.Function, "runtime.") {
			sites = append(sites, fmt.Sprintf("%s:%d", frame.File[strings.LastIndex(frame.File, "/")+1:], frame.Line))
		}
	}
	return strings.Join(sites, " < ")
}

// ParsePipeline reads upstream's textual form, such as "builtin.module(func.func(cse, inline{a=1 b=2}), symbol-dce)".
// Every pass takes the whole module, so the names of ops around passes only group them, and may be left out.
func ParsePipeline(text string, passes []Pass) (Pipeline, error) {
	var pipeline Pipeline
	items, err := splitOutside(text, ",")
	if err != nil {
		return nil, err
	}
	for _, item := range items {
		end := strings.IndexAny(item+"{", "({")
		name, rest := strings.TrimSpace(item[:end]), item[end:]
		steps := make(Pipeline, 1)
		switch {
		case rest == "":
			steps[0], err = NewStep(name, "", passes)
		case rest[0] == '{' && strings.HasSuffix(rest, "}"):
			steps[0], err = NewStep(name, rest[1:len(rest)-1], passes)
		case rest[0] == '(' && strings.HasSuffix(rest, ")"):
			steps, err = ParsePipeline(rest[1:len(rest)-1], passes)
		default:
			err = fmt.Errorf("expected ',' between the passes in %q", item)
		}
		if err != nil {
			return nil, err
		}
		pipeline = append(pipeline, steps...)
	}
	return pipeline, nil
}

// NewStep sets up the named pass with options in upstream's form: "a=1 flag list=x,y".
func NewStep(name, options string, passes []Pass) (Step, error) {
	i := slices.IndexFunc(passes, func(p Pass) bool { return p.Name == name })
	if i < 0 {
		names := make([]string, len(passes))
		for k, p := range passes {
			names[k] = p.Name
		}
		return Step{}, Unknown("pass", name, names)
	}
	flags := flag.NewFlagSet(name, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	run := passes[i].Setup(flags)
	if err := setOptions(flags, options); err != nil {
		return Step{}, fmt.Errorf("pass %s: %w", name, err)
	}
	return Step{name, run}, nil
}

func setOptions(flags *flag.FlagSet, options string) error {
	settings, err := splitOutside(options, " \t\n")
	if err != nil {
		return err
	}
	for _, setting := range settings {
		key, value, given := strings.Cut(setting, "=")
		if n := len(value); !given {
			value = "true"
		} else if n >= 2 && slices.Contains([]string{`""`, "''", "{}"}, value[:1]+value[n-1:]) {
			value = value[1 : n-1]
		}
		if flags.Lookup(key) == nil {
			var names []string
			flags.VisitAll(func(f *flag.Flag) { names = append(names, f.Name) })
			return Unknown("option", key, names)
		}
		if err := flags.Set(key, value); err != nil {
			return fmt.Errorf("invalid value %q for option %s: %w", value, key, err)
		}
	}
	return nil
}

// splitOutside cuts text at the separators that are outside brackets and quotes, and drops the blank pieces.
func splitOutside(text, separators string) ([]string, error) {
	var pieces []string
	var quote rune
	depth, start := 0, 0
	for i, c := range text + separators[:1] {
		switch {
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '"' || c == '\'':
			quote = c
		case c == '(' || c == '{':
			depth++
		case c == ')' || c == '}':
			depth--
		case depth == 0 && strings.ContainsRune(separators, c):
			if piece := strings.TrimSpace(text[start:i]); piece != "" {
				pieces = append(pieces, piece)
			}
			start = i + 1
		}
	}
	if start <= len(text) {
		return nil, errors.New("unbalanced brackets or quotes in " + text)
	}
	return pieces, nil
}
