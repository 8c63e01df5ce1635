package engine

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/quern-ml/quern/internal/kernel/native"
)

// crew shares the tasks of a round between the caller and helper goroutines.
//
// Waking a goroutine takes longer than many a layer, so helpers spin between rounds and runs, and leave after a short idle time.
// Each task has a usual thread, whose cache holds its data, but the caller takes any that nobody has started:
// a helper that is late, or absent because the machine is busy, delays nothing.
type crew struct {
	run     func([]batch)
	helpers []helper // entry 0 is the caller's, and unused
	round   round
	pace

	_       [cacheLine]byte
	epoch   atomic.Uint64
	running atomic.Bool
	_       [cacheLine]byte
}

type helper struct {
	// state is twice the last epoch whose task was claimed, plus one once it is done.
	state   atomic.Uint64
	present atomic.Bool
	start   func()
	_       [2 * cacheLine]byte
}

// idleLimit is how long a thread spins before it gives up its processor.
const idleLimit = 200 * time.Microsecond

// occupied counts the goroutines that run or help with a program that has threads, across all programs.
var occupied atomic.Int32

func newCrew(threads int, run func([]batch)) *crew {
	c := &crew{run: run, helpers: make([]helper, threads)}
	for i := range c.helpers {
		c.helpers[i].state.Store(1)
		c.helpers[i].start = func() { c.help(i) }
	}
	return c
}

func (c *crew) begin() {
	occupied.Add(1)
	c.running.Store(true)
	if c.start(time.Now()); c.solo {
		return
	}
	for i := 1; i < len(c.helpers); i++ {
		if h := &c.helpers[i]; !h.present.Load() && int(occupied.Load()) < runtime.GOMAXPROCS(0) {
			occupied.Add(1)
			h.present.Store(true)
			go h.start()
		}
	}
}

func (c *crew) end() {
	c.running.Store(false)
	occupied.Add(-1)
	c.finish(time.Now())
}

func (c *crew) do(r round) {
	if c.solo {
		for _, task := range r {
			c.run(task)
		}
		return
	}
	c.round = r
	epoch := c.epoch.Add(1)
	c.run(r[0])
	for i := 1; i < len(c.helpers); i++ {
		c.attempt(i, epoch)
	}
	for i := 1; i < len(c.helpers); i++ {
		c.await(&c.helpers[i], epoch, r[0])
	}
}

// attempt does task i of a round unless another thread has claimed it.
func (c *crew) attempt(i int, epoch uint64) {
	h := &c.helpers[i]
	if state := h.state.Load(); state < 2*epoch && h.state.CompareAndSwap(state, 2*epoch) {
		if i < len(c.round) {
			c.run(c.round[i])
		}
		h.state.Store(2*epoch + 1)
	}
}

// spinsPerLook is how often a spinning thread looks at the clock.
const spinsPerLook = 256

func (c *crew) await(h *helper, epoch uint64, own []batch) {
	var since time.Time
	for spins := 1; h.state.Load() != 2*epoch+1; spins++ {
		switch native.Pause(); {
		case spins == spinsPerLook:
			since = time.Now()
		case spins%spinsPerLook == 0 && time.Since(since) > idleLimit*time.Duration(1+len(own)):
			time.Sleep(idleLimit / 4) // the helper has lost its processor; this frees one
		}
	}
}

func (c *crew) help(i int) {
	defer occupied.Add(-1)
	defer c.helpers[i].present.Store(false)
	var seen uint64
	var since time.Time
	for spins := 1; ; spins++ {
		if epoch := c.epoch.Load(); epoch != seen {
			seen, spins = epoch, 0
			c.attempt(i, epoch)
		} else if native.Pause(); spins == spinsPerLook {
			since = time.Now()
		} else if spins%spinsPerLook == 0 && c.tooIdle(time.Since(since)) {
			return
		}
	}
}

// tooIdle allows a longer wait during a run, which may have a long stage for one thread.
func (c *crew) tooIdle(idle time.Duration) bool {
	return idle > idleLimit && !c.running.Load() || idle > 10*idleLimit || int(occupied.Load()) > runtime.GOMAXPROCS(0)
}
