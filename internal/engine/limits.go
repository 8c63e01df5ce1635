package engine

import (
	"math"
	"runtime"
	"sync"
	"time"
	"unsafe"

	"github.com/quern-ml/quern/internal/kernel"
	"github.com/quern-ml/quern/internal/kernel/isa"
	"github.com/quern-ml/quern/internal/kernel/native"
	"github.com/quern-ml/quern/tensor"
)

// limits holds what one core was measured to do in a nanosecond.
type limits struct {
	target       *isa.Target
	multiplyAdds map[tensor.DType]float64
	// near and far are bytes read from the second-level cache and from beyond it.
	near, far float64
}

var measured sync.Map // of *limits by target

func measureLimits(target *isa.Target) *limits {
	if l, ok := measured.Load(target); ok {
		return l.(*limits)
	}
	const rounds, rows, steps, farBytes = 200, 6, 32, 16 << 20
	l := &limits{target: target, multiplyAdds: map[tensor.DType]float64{}}
	memory := native.Allocate(farBytes)
	for i := 0; i < farBytes; i += 4096 {
		memory.Bytes[i+3] = 1 // untouched pages would all be one page of zeros
	}
	for _, dtype := range [...]tensor.DType{tensor.Float32, tensor.Int16, target.Bytes} {
		if dtype == tensor.Invalid {
			continue
		}
		tile := isa.Tile{Type: dtype, Weights: isa.Mem{Offset: 8192}, WeightStep: 8 * target.Lanes, Steps: steps, Split: 1}
		for row := range isa.Vec(rows) {
			tile.Sums, tile.Rows = append(tile.Sums, []isa.Vec{2 * row, 2*row + 1}), append(tile.Rows, isa.Mem{Offset: 64 + 4*steps*int(row)})
		}
		for v := target.Vectors - 1; v >= 2*rows; v-- {
			tile.Spare = append(tile.Spare, isa.Vec(v))
		}
		l.multiplyAdds[dtype] = float64(rounds*rows*2*steps*target.Lanes*4/dtype.Size()) / shortestTime(target, memory, func(a isa.Assembler) {
			for sum := range isa.Vec(2 * rows) {
				a.Move(sum, isa.Src{Place: isa.Immediate})
			}
			a.Loop(1, rounds, func() { a.Multiply(&tile) })
		})
	}
	read := func(bytes int) float64 {
		const unrolled = 8
		return float64(bytes) / shortestTime(target, memory, func(a isa.Assembler) {
			a.Loop(1, bytes/(unrolled*4*target.Lanes), func() {
				for i := range unrolled {
					a.Move(isa.Vec(i), isa.Mem{Offset: i * 4 * target.Lanes}.Src())
				}
				a.Advance(0, unrolled*4*target.Lanes)
			})
		})
	}
	l.near, l.far = read(target.Cache/2), read(farBytes)
	measured.Store(target, l)
	return l
}

// shortestTime returns the nanoseconds that some code takes at best, given the memory's address.
func shortestTime(target *isa.Target, memory *native.Memory, body func(isa.Assembler)) float64 {
	a := target.New()
	a.Argument(0, 0)
	body(a)
	code, err := native.Load(target, a.Finish())
	best := math.Inf(1)
	for i := 0; err == nil && i < 16; i++ {
		start := time.Now()
		code.Run(native.Calls{}.Append(0, native.Address(0, 0)), []unsafe.Pointer{firstByte(memory.Bytes)})
		best = min(best, float64(max(time.Since(start), 1)))
	}
	runtime.KeepAlive(memory)
	return best
}

// of returns a step's least time in a program with the given bytes of weights.
func (l *limits) of(s *step, allWeights int) time.Duration {
	nanoseconds := float64(s.bytes()) / l.near
	if allWeights > l.target.Cache {
		nanoseconds = max(nanoseconds, float64(s.weights)/l.far)
	}
	multiplications := float64(s.multiplyAdds)
	if k, ok := s.kind.(kernel.Product); ok && k.Paired {
		multiplications *= 2.0 / 3
	}
	if multiplications > 0 {
		nanoseconds = max(nanoseconds, multiplications/l.multiplyAdds[s.operands[0].dtype])
	}
	return time.Duration(nanoseconds)
}
