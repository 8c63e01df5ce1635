package engine

import (
	"testing"
	"time"
)

func TestPaceFindsTheQuickerWay(t *testing.T) {
	const runs, alone = 20_000, 100 * time.Microsecond
	for _, together := range []time.Duration{alone / 2, 2 * alone} {
		var p pace
		start := time.Unix(0, 0)
		now := start
		for range runs {
			if p.start(now); p.solo {
				now = now.Add(alone)
			} else {
				now = now.Add(together)
			}
			p.finish(now)
		}
		if mean := now.Sub(start) / runs; mean > min(alone, together)*102/100 {
			t.Errorf("with %v alone and %v together, a run takes %v", alone, together, mean)
		}
	}
}
