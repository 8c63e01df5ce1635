package engine

import (
	"bytes"
	"errors"
	"runtime"
	"slices"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/kernel/isa"
	"github.com/quern-ml/quern/internal/kernel/native"
	"github.com/quern-ml/quern/internal/kernel/portable"
)

// Listing is a program for one thread as plain data, for code that runs it without the engine.
// Its address spaces are the arena, the weights, and then each input and output.
type Listing struct {
	Text, Weights []byte
	Arena         int
	Batches       []ListedBatch
	// Rearranged says that a run whose results are not finite must be repeated with the listing for plain Go.
	Rearranged bool
}

// ListedBatch is some calls, or else an op that kernels cannot do.
type ListedBatch struct {
	Calls native.Calls
	Op    *ir.Op
	// Operands holds the addresses of the op's operands and then its result, which are dense.
	Operands []uint64
}

// List is like Compile for a target that need not be this machine's.
func List(inputs, outputs []*ir.Value, target *isa.Target) (*Listing, error) {
	g := newGraph(inputs, outputs)
	if !g.fitsKernels() {
		return nil, errors.New("kernels cannot hold its strings or the number of its inputs and outputs")
	}
	im, err := build(simplify(g), Options{Threads: 1, Target: target, literal: target == portable.Go, listed: true})
	if err != nil {
		return nil, err
	}
	l := &Listing{Text: make([]byte, native.JoinedSize(im.kernels)), Weights: bytes.Clone(im.weights.Bytes), Arena: im.arena, Rearranged: im.rearranged}
	runtime.KeepAlive(im)
	native.Join(l.Text, im.kernels)
	for _, b := range slices.Concat(slices.Concat(im.rounds...)...) {
		listed := ListedBatch{Calls: b.calls}
		if b.calls == nil {
			listed.Op = b.step.op
			for _, o := range b.step.operands {
				listed.Operands = append(listed.Operands, native.Address(o.buffer.space, o.buffer.offset+o.offset))
			}
		}
		l.Batches = append(l.Batches, listed)
	}
	return l, nil
}
