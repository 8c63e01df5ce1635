package device

import (
	"cmp"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/format/tflite"
	"github.com/quern-ml/quern/internal/ir"
)

// Arena is the memory that tflite-micro needs, in bytes.
type Arena struct {
	// Activations is what a greedy plan like its own needs for the tensors.
	Activations int `json:"activations"`
	// Size adds an estimate of the interpreter's records, the state and the kernels' scratch space.
	Size int `json:"size"`
}

// Allowances for a 64-bit build, whose records are the larger.
const (
	arenaAlignment                      = 16
	perInterpreter, perOp, perTensor    = 4096, 256, 32
	perChannelRecord, perTensorPlanning = 8, 96
)

// buffer is alive from one operator to another, both included.
type buffer struct{ size, first, last, offset int }

// ArenaOf estimates a module's arena. It adds up the subgraphs' plans, though they could share memory.
func ArenaOf(module *ir.Op) Arena {
	var a Arena
	records, tensors, scratch := perInterpreter, 0, 0
	for _, fn := range ir.Funcs(module) {
		// The order among buffers of one size changes the plan, so both ends of it are tried.
		backward := lifetimes(fn)
		slices.Reverse(backward)
		a.Activations += max(plan(lifetimes(fn)), plan(backward))
		for _, op := range tflite.Operators(fn) {
			records, scratch = records+perOp+persistentBytes(op), max(scratch, scratchBytes(op))
			tensors += len(op.Results()) + len(op.Operands())
		}
	}
	// The planner's own tables use the activations' space before the activations do.
	const kilobyte = 1024
	a.Size = roundUp(max(a.Activations+scratch, tensors*perTensorPlanning)+records+tensors*perTensor, kilobyte)
	return a
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

func bytesOf(v *ir.Value) int {
	return roundUp(max(shape(v).Len(), 1)*max(v.DType().Size(), 1), arenaAlignment)
}

func persistentBytes(op *ir.Op) (n int) {
	for _, i := range tfl.StateOperands(op) {
		n += bytesOf(op.Operand(i))
	}
	switch {
	case among(op, weighted):
		n += perChannelRecord * depth(op.Result(0))
	case among(op, "assign_variable"):
		n += bytesOf(op.Operand(1))
	case among(op, "softmax") && op.Operand(0).DType().Bits() == 16:
		n += 2 * 2 * 513 // two tables
	}
	return n
}

// scratchBytes allows for 64-bit sums of a whole result, or for two rows of 16-bit patches.
func scratchBytes(op *ir.Op) int {
	switch {
	case among(op, "mean sum transpose_conv svdf unidirectional_sequence_lstm"):
		return 8 * shape(op.Result(0)).Len()
	case among(op, "batch_matmul"): // it transposes its operands
		return bytesOf(op.Operand(0)) + bytesOf(op.Operand(1))
	case among(op, "conv_2d depthwise_conv_2d"):
		_, h, w, c := nhwc(op.Operand(1))
		return 4 * h * w * c
	}
	return 0
}

func lifetimes(fn *ir.Op) []*buffer {
	var buffers []*buffer
	of, ops := map[*ir.Value]*buffer{}, tflite.Operators(fn)
	touch := func(values []*ir.Value, time int) {
		for _, v := range values {
			if v.Op() != nil && v.Op().Has(ir.Constant) {
				continue
			}
			if of[v] == nil {
				of[v] = &buffer{size: bytesOf(v), first: time}
				buffers = append(buffers, of[v])
			}
			of[v].last = time
		}
	}
	touch(fn.Body().Args(), 0)
	for i, op := range ops {
		touch(slices.Concat(op.Operands(), op.Results()), i)
	}
	touch(fn.Body().Last().Operands(), len(ops))
	return buffers
}

// plan puts each buffer, the largest first, at the lowest offset that is free while it lives, and returns the bytes used.
func plan(buffers []*buffer) (size int) {
	slices.SortStableFunc(buffers, func(a, b *buffer) int { return cmp.Compare(b.size, a.size) })
	var placed []*buffer // by offset
	for _, b := range buffers {
		for _, other := range placed {
			if other.first <= b.last && b.first <= other.last && other.offset < b.offset+b.size {
				b.offset = max(b.offset, other.offset+other.size)
			}
		}
		at, _ := slices.BinarySearchFunc(placed, b.offset+1, func(other *buffer, offset int) int { return cmp.Compare(other.offset, offset) })
		placed, size = slices.Insert(placed, at, b), max(size, b.offset+b.size)
	}
	return size
}
