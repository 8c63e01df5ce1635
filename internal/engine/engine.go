// Package engine runs a core graph: it fuses ops, plans memory, generates code and shares work between threads.
//
// Compilation is a line of stages, each in files of its own:
//
//	simplify   core → core      do less work: skip unread outputs, batch a loop's products
//	translate  core → nodes     choose each op's algorithm; data movement becomes views
//	fuse       nodes → groups   attach elementwise nodes to the kernel that feeds them
//	plan       groups → steps   give every value a buffer and strides; pack the weights
//	schedule   steps → tasks    cut steps into strips that stay in cache, and into threads' shares
//	link       tasks → calls    place buffers in one arena; generate the kernels
package engine

import (
	"errors"
	"fmt"
	"sync"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/kernel/isa"
	"github.com/quern-ml/quern/internal/kernel/native"
	"github.com/quern-ml/quern/tensor"
)

// Options control compilation.
type Options struct {
	// Threads is the most threads that one run uses.
	Threads int
	// MaxBytes bounds one instance's working memory; 0 means no bound.
	MaxBytes int
	// Reference runs every op in the evaluator.
	Reference bool
	// Brief says that the program will run only a few times, so that slow preparation would not pay.
	Brief bool
	// Evict, if set, is called every few megabytes as weights are packed, to let go of the memory that they came from.
	Evict func()
	// Shelf, if set, holds weights to share with other programs. None of them may then be discarded.
	Shelf *Shelf
	// Target is the instruction set; nil means this machine's best.
	Target *isa.Target

	// literal keeps to algorithms that carry NaN and infinity to the same places as the plain sums do.
	literal bool
	unfused bool
	// profiled keeps each step's calls apart.
	profiled bool
	// listed puts every constant among the weights.
	listed bool
}

// Program is a compiled graph. It holds the code and the weights, and is safe for concurrent use.
type Program struct {
	graph   graph
	options Options
	// One of these is set.
	image       *image
	interpreter *interpreter
	// literal is the program that repeats a run whose results are not finite; nil if that cannot matter.
	literal  func() (*Program, error)
	profiled func() (*Program, error)
}

// Compile prepares the graph that computes outputs from inputs, which come from core.Input.
// An output may be an input or a constant, and may be listed twice. Compile may rewrite the graph's ops.
func Compile(inputs, outputs []*ir.Value, options Options) (*Program, error) {
	if options.Target == nil && !options.Reference {
		var err error
		if options.Target, err = native.Best(); err != nil {
			return nil, err
		}
	}
	options.Threads = max(options.Threads, 1)
	g := newGraph(inputs, outputs)
	if options.Reference || !g.fitsKernels() {
		options.Target = nil
	}
	if options.Target != nil {
		g = simplify(g)
	}
	return compile(g, options)
}

func compile(g graph, options Options) (*Program, error) {
	p := &Program{graph: g, options: options}
	variant := func(change func(*Options)) func() (*Program, error) {
		return sync.OnceValues(func() (*Program, error) {
			changed := options
			change(&changed)
			return compile(g, changed)
		})
	}
	p.profiled = variant(func(o *Options) { o.profiled = true })
	if options.Target == nil {
		p.interpreter = newInterpreter(g)
		return p, checkMemory(p.interpreter.bytes(), options)
	}
	var err error
	switch p.image, err = build(g, options); {
	case errors.Is(err, isa.ErrTooLarge):
		options.Target = nil
		return compile(g, options)
	case err != nil:
		return nil, err
	}
	if p.image.rearranged {
		p.literal = variant(func(o *Options) { o.literal = true })
	}
	return p, p.image.load(options.Target)
}

func build(g graph, options Options) (*image, error) {
	results, rearranged := translate(g, options)
	steps, weights := plan(fuse(results, options), results, len(g.inputs), options)
	image, err := link(g, schedule(steps, weights.size+weights.borrowedSize, options), weights, options)
	if errors.Is(err, isa.ErrTooLarge) && !options.unfused {
		options.unfused = true
		return build(g, options)
	}
	if err == nil {
		image.rearranged = rearranged
	}
	return image, err
}

func checkMemory(bytes int, options Options) error {
	if options.MaxBytes > 0 && bytes > options.MaxBytes {
		return fmt.Errorf("the model needs %d MB of working memory, over the memory limit of %d MB", bytes>>20, options.MaxBytes>>20)
	}
	return nil
}

func checkTensors(what string, values []*ir.Value, tensors []*tensor.Tensor) error {
	if len(values) != len(tensors) {
		return fmt.Errorf("the program has %d %ss, not %d", len(values), what, len(tensors))
	}
	for i, v := range values {
		if t := tensors[i]; t.DType() != v.DType() || !t.Shape().Equal(v.Shape()) {
			return fmt.Errorf("%s %d must be %v%v, not %v", what, i, v.DType(), v.Shape(), t)
		}
	}
	return nil
}
