package compose

import (
	"cmp"
	"container/heap"
	"math"

	"github.com/quern-ml/quern/internal/fail"
)

// Suppression holds the settings of non-max suppression.
type Suppression struct {
	Limit    int     // the most boxes to keep
	MaxIoU   float32 // a box that overlaps a kept one by more is dropped
	MinScore float32 // a box must score more
	Sigma    float32 // if positive, each overlap also lowers a box's score
}

// Select returns the indices and final scores of the boxes to keep, best first. A box is two opposite corners: y, x, y, x.
func (s Suppression) Select(boxes, scores []float32) (kept []int, keptScores []float32) {
	if len(boxes) != 4*len(scores) || s.Limit < 0 || s.Sigma < 0 {
		fail.With("cannot keep %d of %d boxes with %d scores and a sigma of %v", s.Limit, len(boxes)/4, len(scores), s.Sigma)
	}
	var queue candidates
	for i, score := range scores {
		if score > s.MinScore {
			queue = append(queue, candidate{index: i, score: score})
		}
	}
	for heap.Init(&queue); len(kept) < s.Limit && len(queue) > 0; {
		best := &queue[0]
		score := best.score
		for j := len(kept) - 1; j >= best.compared && score > s.MinScore; j-- {
			if overlap := iou(boxes[4*best.index:], boxes[4*kept[j]:]); overlap > s.MaxIoU {
				score = s.MinScore
			} else if s.Sigma > 0 {
				score *= float32(math.Exp(float64(-0.5 / s.Sigma * overlap * overlap)))
			}
		}
		if score == best.score {
			kept, keptScores = append(kept, best.index), append(keptScores, score)
		} else if score > s.MinScore {
			best.score, best.compared = score, len(kept)
			heap.Fix(&queue, 0)
			continue
		}
		heap.Pop(&queue)
	}
	return kept, keptScores
}

func iou(p, q []float32) float32 {
	shared := func(axis int) float32 {
		end := min(max(p[axis], p[axis+2]), max(q[axis], q[axis+2]))
		return max(end-max(min(p[axis], p[axis+2]), min(q[axis], q[axis+2])), 0)
	}
	area := func(box []float32) float32 {
		signed := float32((box[2] - box[0]) * (box[3] - box[1]))
		return max(signed, -signed)
	}
	if area(p) == 0 || area(q) == 0 {
		return 0
	}
	both := float32(shared(0) * shared(1))
	return both / (area(p) + area(q) - both)
}

type candidate struct {
	index    int
	score    float32
	compared int // how many of the kept boxes the score allows for
}

// candidates is a heap with the best score on top. It only shrinks.
type candidates []candidate

func (c candidates) Len() int { return len(c) }
func (c candidates) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(c[j].score, c[i].score), c[i].index-c[j].index) < 0
}
func (c candidates) Swap(i, j int) { c[i], c[j] = c[j], c[i] }
func (c *candidates) Push(any)     {}
func (c *candidates) Pop() any     { *c = (*c)[:len(*c)-1]; return nil }
