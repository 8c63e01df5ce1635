package engine

import (
	"fmt"
	"slices"

	"github.com/quern-ml/quern/internal/kernel"
	"github.com/quern-ml/quern/internal/kernel/isa"
	"github.com/quern-ml/quern/internal/kernel/native"
	"github.com/quern-ml/quern/tensor"
)

// image is a program ready to run: its code, its weights, and the calls to make.
type image struct {
	kernels [][]byte
	code    *native.Code
	weights *stock
	// borrowed holds the address spaces that follow the outputs'. allWeights counts what is read of them too.
	borrowed   []*stock
	allWeights int
	arena      int
	rounds     []round
	threads    int
	rearranged bool
}

// round holds one list of batches for each thread that has work in it.
type round [][]batch

// batch is calls that run without returning to Go, or one op for the evaluator.
type batch struct {
	calls  native.Calls
	cycles float64
	// step is set for the evaluator, and for every batch of a profiled program.
	step *step
}

type linker struct {
	Options
	image   *image
	library *kernel.Library
	tensors int
}

func link(g graph, stages []stage, w *weights, options Options) (*image, error) {
	im := &image{arena: placeBuffers(stages) + kernel.Slack, borrowed: w.borrowed, allWeights: w.size + w.borrowedSize}
	const packingGrowth = 4 // what a layout may make of the weights of a model that is within the limit
	err := checkMemory(max(im.arena, w.size/packingGrowth), options)
	if err != nil {
		return nil, err
	}
	im.weights = w.stock(native.Allocate(w.size + kernel.Slack))
	l := &linker{Options: options, image: im, library: kernel.NewLibrary(options.Target), tensors: len(g.inputs) + len(g.outputs)}
	w.fill(im.weights.Bytes, func() { err = l.addAll(stages) })
	im.kernels = l.library.Kernels
	options.Shelf.add(im.weights)
	return im, err
}

func (l *linker) addAll(stages []stage) error {
	for _, st := range stages {
		rounds := &l.image.rounds
		// Stages for one thread follow each other with no meeting between them.
		if n := len(*rounds); n == 0 || len(st) > 1 || len((*rounds)[n-1]) > 1 {
			*rounds = append(*rounds, make(round, len(st)))
		}
		l.image.threads = max(l.image.threads, len(st))
		for i, task := range st {
			for _, p := range task {
				if err := l.add(&(*rounds)[len(*rounds)-1][i], p); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// locate returns the buffer that holds an operand during a piece, and how far its bytes have moved down.
func (p piece) locate(o *operand) (*buffer, int) {
	if w, ok := p.windows[o.buffer]; ok {
		return w.buffer, w.from
	}
	return o.buffer, 0
}

func (l *linker) add(batches *[]batch, p piece) error {
	s := p.step
	if s.op != nil {
		*batches = append(*batches, batch{step: s})
		return nil
	}
	addresses := make([]uint64, len(s.operands), len(s.operands)+1)
	for i, o := range s.operands {
		b, moved := p.locate(o)
		if r := o.reach(p.box); !o.packed && (r.start < moved || r.end-moved > b.size+s.slack(i)) {
			return fmt.Errorf("internal error: a %s for %q reaches outside its memory", s.name, s.layers)
		}
		addresses[i] = native.Address(l.space(b), b.offset+o.start(p.box)-moved)
	}
	nest := s.nest(p.box)
	kind, prefetch := l.prefetching(s)
	if prefetch > 0 {
		w := s.operands[1]
		addresses = append(addresses, native.Address(l.space(w.buffer), w.buffer.offset+w.start(p.box)+prefetch))
		nest.Operands = append(nest.Operands, kernel.Operand{Strides: make([]int, len(s.extents))})
	}
	offset, err := l.library.Add(kind, nest)
	if axis := slices.IndexFunc(p.box.extents, func(extent int) bool { return extent > 1 }); err != nil && axis >= 0 && axis < s.laneAxis()-1 {
		// There are too few registers to count every loop, so the list of calls takes over the outermost.
		for i := range p.box.extents[axis] {
			if err := l.add(batches, piece{s, p.box.cut(axis, i, i+1), p.windows}); err != nil {
				return err
			}
		}
		return nil
	}
	if err != nil {
		return err
	}
	cycles, n := s.cycles*s.share(p.box), len(*batches)
	if n == 0 || (*batches)[n-1].step != nil || (*batches)[n-1].cycles+cycles > longestCall {
		*batches = append(*batches, batch{})
	}
	b := &(*batches)[len(*batches)-1]
	if b.calls, b.cycles = b.calls.Append(offset, addresses...), b.cycles+cycles; l.profiled {
		b.step = s
	}
	return nil
}

func (l *linker) space(b *buffer) int {
	if b.lender == nil {
		return b.space
	}
	return firstTensorSpace + l.tensors + slices.Index(l.image.borrowed, b.lender)
}

// slack returns how far past the end of an operand's buffer the step may read: a product's last step can be short.
func (s *step) slack(operand int) int {
	if _, isProduct := s.kind.(kernel.Product); isProduct && operand == 0 && s.operands[0].buffer.space < firstTensorSpace {
		return kernel.Slack
	}
	return 0
}

// prefetching returns a step's kind of kernel, and the distance to its next panel if that should be fetched ahead.
func (l *linker) prefetching(s *step) (kernel.Generator, int) {
	k, ok := s.kind.(kernel.Product)
	if !ok || !k.Packed || l.image.allWeights <= l.Target.Cache {
		return s.kind, 0
	}
	k.Prefetch = true
	return k, kernel.PanelBytes(l.Target, k.Panel, k.Terms(tensor.Shape(s.extents[s.laneAxis()+1:]).Len()))
}

// load makes the code executable.
func (im *image) load(target *isa.Target) (err error) {
	if len(im.kernels) > 0 {
		im.code, err = native.Load(target, im.kernels...)
	}
	im.kernels = nil
	return err
}
