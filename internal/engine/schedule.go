package engine

import (
	"github.com/quern-ml/quern/internal/kernel"
)

// stage is work that must all finish before the next stage starts: one task for each thread.
type stage [][]piece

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
	// meetingCycles is what it costs threads to wait for each other.
	meetingCycles = 3e3
	// wakingCycles is what it costs a run to have threads at all.
	wakingCycles = 20e3
)

// Bytes that a core moves in a cycle: to and from the shared cache, and from another core's own.
const farBytesPerCycle, foreignBytesPerCycle = 12, 6

func schedule(steps []*step, weights int, options Options) []stage {
	for _, s := range steps {
		s.fetchCycles = lineCycles(weights) * float64(s.weights) / cacheLine
	}
	// A schedule for threads repeats some work, so it must gain clearly over the one for a single thread.
	const clearGain = 0.8
	single := options
	single.Threads = 1
	best, cycles := chains(steps, single)
	if options.Threads > 1 {
		if shared, sharedCycles := chains(steps, options); sharedCycles+wakingCycles < clearGain*cycles {
			return stagesOf(shared, options)
		}
	}
	return stagesOf(best, single)
}

func stagesOf(chains []chain, options Options) []stage {
	var stages []stage
	for _, chain := range chains {
		if len(chain.steps) > 1 {
			stages = append(stages, chain.stage(options))
		} else {
			stages = append(stages, shareStep(chain.steps[0], options))
		}
	}
	return stages
}

func shareStep(s *step, options Options) stage {
	if s.op != nil {
		return stage{{{step: s}}}
	}
	var st stage
	parts, _ := s.bestCut(options)
	for _, part := range parts {
		st = append(st, s.pieces(part, nil, options))
	}
	return st
}

// lineCycles is how long a cache line of weights takes to arrive, in a model with the given bytes of them.
func lineCycles(weights int) float64 {
	const lastCache = 16 << 20
	if weights > lastCache {
		return 13
	}
	return 2.5
}

// cost returns the cycles for a thread that does a share of a step's work and reads a share of its weights, mostly meanwhile.
func (s *step) cost(work, weights float64) float64 {
	fetching := s.fetchCycles * weights
	return max(s.cycles*work, fetching) + fetching/4
}

// bestCut returns each thread's part of a step that runs by itself, and the cycles that the slowest takes.
func (s *step) bestCut(options Options) ([]box, float64) {
	whole := s.whole()
	best, least := []box{whole}, s.cost(1, 1)
	if s.op != nil || options.Threads == 1 {
		return best, least
	}
	// Threads mostly hold their own rows of an array. Any other cut makes them trade it.
	trade := float64(s.bytes()-s.weights) / 2 / foreignBytesPerCycle
	least += trade
	for _, axis := range [...]int{s.sharedAxis(whole), s.ownAxis(whole)} {
		if axis < 0 {
			continue
		}
		parts := s.divideAlong(whole, axis, options.Threads)
		share := s.share(parts[0])
		cost := s.cost(share, 1) + meetingCycles
		if axis == s.ownAxis(whole) {
			cost = s.cost(share, share) + meetingCycles
		}
		if axis != s.rows && (axis > 0 || s.images == 1) {
			cost += trade
		}
		if cost < least {
			best, least = parts, cost
		}
	}
	return best, least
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

// divide cuts a box into at most n parts, along an axis that spares them from all reading the larger of its inputs and its weights.
func (s *step) divide(b box, n int) []box {
	if n < 2 {
		return []box{b}
	}
	shared, own := s.sharedAxis(b), s.ownAxis(b)
	if shared < 0 || s.weights > s.operands[0].reach(b).size() && b.extents[own] > s.unit(own) {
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
