package engine

import "time"

// pace decides whether a run has helpers, from how long runs take with and without them. They can be a loss:
// on a busy machine, or for a small model on cores that share no cache. Results are the same either way.
type pace struct {
	solo  bool
	runs  int
	began time.Time
	// alone is the recent time of a run without helpers, or 0.
	alone time.Duration
	// credit is the time that helpers have lately saved. When it runs out there are none until a rest is over.
	credit, rest time.Duration
	restUntil    time.Time
}

const (
	// The runs after the first few are made alone, to have a time to compare with.
	warmRuns, trialRuns       = 8, 2
	shortestRest, longestRest = 20 * time.Millisecond, 2 * time.Second
)

func (p *pace) start(now time.Time) {
	p.runs = min(p.runs+1, warmRuns+trialRuns+1)
	p.began, p.solo = now, now.Before(p.restUntil) || warmRuns < p.runs && p.runs <= warmRuns+trialRuns
}

func (p *pace) finish(now time.Time) {
	took, full := now.Sub(p.began), 8*time.Millisecond+2*p.alone
	switch {
	case p.solo:
		// A mean, and not the least time, follows a machine that slows down and suits a coarse clock.
		if p.alone += (took - p.alone) / 16; p.runs <= warmRuns+trialRuns {
			p.alone = took
		}
		p.credit = time.Millisecond + p.alone
	case p.alone > 0:
		if p.credit = min(p.credit+p.alone-took, full); p.credit == full {
			p.rest = 0
		} else if p.credit < 0 {
			p.rest = min(max(2*p.rest, shortestRest), longestRest)
			p.restUntil = now.Add(p.rest)
		}
	}
}
