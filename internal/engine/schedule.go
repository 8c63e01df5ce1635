package engine

import (
	"github.com/quern-ml/quern/internal/kernel"
)

// stage is work that must all finish before the next stage starts. Its tasks may run at the same time.
type stage struct {
	steps []*step
	tasks [][]piece
}

// piece is one kernel call, or one op for the evaluator.
type piece struct {
	step *step
	box  box
	// windows says where the buffers that live in strips are at the moment.
	windows map[*buffer]window
}

// window is a small buffer that holds a large one's bytes from an offset on.
type window struct {
	buffer *buffer
	from   int
}

// Thresholds in cycles.
const (
	// longestCall keeps the garbage collector's wait for a kernel near a fifth of a millisecond.
	longestCall = 600e3
	// worthSharing is the least work that outweighs threads meeting, and their caches trading the data.
	worthSharing = 12e3
	// worthWaking is the least work in a whole run that outweighs starting threads.
	worthWaking = 60e3
)

func schedule(steps []*step, options Options) []stage {
	total := 0.0
	for _, s := range steps {
		total += s.cycles
	}
	if total < worthWaking {
		options.Threads = 1
	}
	var stages []stage
	for _, chain := range chains(steps, options) {
		if len(chain.steps) > 1 {
			stages = append(stages, chain.stage(options))
		} else {
			stages = append(stages, stage{chain.steps, shareStep(chain.steps[0], options)})
		}
	}
	return stages
}

// threadsFor returns how many threads some work keeps busy.
func threadsFor(cycles float64, options Options) int {
	return max(1, min(options.Threads, int(2*cycles/worthSharing)))
}

func shareStep(s *step, options Options) [][]piece {
	if s.op != nil {
		return [][]piece{{{step: s}}}
	}
	var tasks [][]piece
	for _, part := range s.divide(s.whole(), threadsFor(s.cycles, options)) {
		tasks = append(tasks, s.pieces(part, nil, options))
	}
	return tasks
}

// pieces cuts a box into calls that are short, and whose input stays in cache while every panel of weights passes over it.
func (s *step) pieces(b box, windows map[*buffer]window, options Options) []piece {
	var parts []box
	_, isProduct := s.kind.(kernel.Product)
	if axis := s.sharedAxis(b); isProduct && axis >= 0 && b.extents[s.laneAxis()] > s.laneUnit && !s.weightsVary(b) {
		parts = s.divideAlong(b, axis, ceilDiv(s.operands[0].reach(b).size(), options.Target.Cache/2))
	}
	if len(parts) < 2 {
		parts = s.divide(b, 1+int(s.cycles*s.share(b)/longestCall))
	}
	if len(parts) < 2 {
		return []piece{{s, b, windows}}
	}
	var pieces []piece
	for _, part := range parts {
		pieces = append(pieces, s.pieces(part, windows, options)...)
	}
	return pieces
}

func (s *step) weightsVary(b box) bool { return s.ownAxis(b) != s.laneAxis() }

// sharedAxis returns the outermost position axis of a box that can be cut and along which any weights are shared, or −1.
func (s *step) sharedAxis(b box) int {
	for axis := range s.laneAxis() {
		if b.extents[axis] > s.unit(axis) && (s.weights == 0 || s.operands[1].strides[axis] == 0) {
			return axis
		}
	}
	return -1
}

// ownAxis returns the outermost axis of a box whose parts have weights of their own: the lane axis, if no other.
func (s *step) ownAxis(b box) int {
	for axis := range s.laneAxis() {
		if b.extents[axis] > 1 && s.weights > 0 && s.operands[1].strides[axis] != 0 {
			return axis
		}
	}
	return s.laneAxis()
}

func (s *step) unit(axis int) int {
	switch axis {
	case s.laneAxis():
		return s.laneUnit
	case s.rows:
		return s.rowUnit
	}
	return 1
}

// divide cuts a box into at most n parts, along the axis that leaves each part the least to read.
func (s *step) divide(b box, n int) []box {
	if n < 2 {
		return []box{b}
	}
	shared, own := s.sharedAxis(b), s.ownAxis(b)
	if shared < 0 {
		return s.divideAlong(b, own, n)
	}
	// The work of the largest part, with a surcharge for reading what every part reads.
	cost := func(axis int, common float64) float64 {
		units := ceilDiv(b.extents[axis], s.unit(axis))
		largest := min(ceilDiv(units, n)*s.unit(axis), b.extents[axis])
		return s.cycles*s.share(b)*float64(largest)/float64(b.extents[axis]) + common/16
	}
	inputs, weights := float64(s.operands[0].reach(b).size()), float64(s.weights*b.extents[s.laneAxis()]/s.extents[s.laneAxis()])
	if _, isProduct := s.kind.(kernel.Product); !isProduct || own != s.laneAxis() {
		inputs /= 2 // not common to the parts, but written by a step that shared it out by rows
	}
	if cost(own, inputs) < cost(shared, weights) {
		return s.divideAlong(b, own, n)
	}
	return s.divideAlong(b, shared, n)
}

func (s *step) divideAlong(b box, axis, n int) []box {
	unit, extent := s.unit(axis), b.extents[axis]
	units := ceilDiv(extent, unit)
	n = min(n, units)
	parts := make([]box, n)
	for i := range parts {
		parts[i] = b.cut(axis, ceilDiv(i*units, n)*unit, min(ceilDiv((i+1)*units, n)*unit, extent))
	}
	return parts
}
