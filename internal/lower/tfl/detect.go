package tfl

import (
	"cmp"
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

type detection struct {
	box, class int
	score      float32
}

// detector holds the scores [boxes classes] of decoded boxes.
type detector struct {
	compose.Suppression
	boxes, scores []float32
	classes       int
	stride        int // from one box's scores to the next's
}

// detect is the last stage of an SSD model. From box encodings, class scores and anchors,
// it gives the best boxes, their classes, their scores and their count.
func detect(c call) *ir.Value {
	o := c.mapOptions()
	s := compose.WantRank("the scores", c.in[1], 3)
	classes, limit, perBox := int(o["num_classes"]), int(o["max_detections"]), int(o["max_classes_per_detection"])
	if background := s[2] - classes; s[0] != 1 || min(classes, perBox) < 1 || limit < 0 || background < 0 || background > 1 {
		fail.With("scores of shape %v do not suit %d detections with %d of %d classes", s, limit, perBox, classes)
	}
	c.Known(c.in[1])
	all := c.floats(c.real(1))
	d := detector{
		compose.Suppression{Limit: limit, MaxIoU: float32(o["nms_iou_threshold"]), MinScore: below(float32(o["nms_score_threshold"]))},
		c.decodeBoxes(o, s[1]), all[min(s[2]-classes, len(all)):], classes, s[2],
	}
	boxes, labels, scores := c.Alloc(tensor.Float32, 1, limit*perBox, 4), c.Alloc(tensor.Float32, 1, limit*perBox), c.Alloc(tensor.Float32, 1, limit*perBox)
	write := func(at int, found detection) {
		copy(tensor.Data[float32](boxes)[4*at:], d.boxes[4*found.box:][:4])
		labels.SetInt(at, int64(found.class))
		scores.SetFloat(at, float64(found.score))
	}
	count := 0
	if o["use_regular_nms"] != 0 {
		for _, found := range d.eachClass(cmp.Or(int(o["detections_per_class"]), 100)) {
			write(count, found)
			count++
		}
	} else {
		for _, box := range d.bestClass() {
			for i, found := range d.ranked(box)[:min(perBox, classes)] {
				write(count*perBox+i, found)
			}
			count++
		}
	}
	return c.Tuple(c.Const(boxes), c.Const(labels), c.Const(scores), compose.Ints(c.b, tensor.Float32, count))
}

// decodeBoxes applies each encoding (y, x, log height, log width) to its anchor, and returns the corners.
func (c call) decodeBoxes(o map[string]float64, count int) []float32 {
	s := compose.WantRank("the boxes", c.in[0], 3)
	if s[0] != 1 || s[1] != count || s[2] < 4 || !c.in[2].Shape().Equal(tensor.Shape{count, 4}) {
		fail.With("boxes of shape %v and anchors of shape %v do not suit %d rows of scores", s, c.in[2].Shape(), count)
	}
	codes, anchors, boxes := c.floats(c.real(0)), c.floats(c.real(2)), make([]float32, 4*count)
	for axis, names := range [][2]string{{"y_scale", "h_scale"}, {"x_scale", "w_scale"}} {
		shift, growth := float64(float32(o[names[0]])), float64(float32(o[names[1]]))
		for i := range count {
			code, anchor := codes[i*s[2]+axis:], anchors[4*i+axis:]
			center := float32(float64(code[0])/shift*float64(anchor[2]) + float64(anchor[0]))
			half := float32(0.5 * math.Exp(float64(code[2])/growth) * float64(anchor[2]))
			boxes[4*i+axis], boxes[4*i+axis+2] = center-half, center+half
		}
	}
	return boxes
}

// bestClass suppresses once, by each box's best score.
func (d detector) bestClass() []int {
	best := make([]float32, len(d.boxes)/4)
	for box := range best {
		top := d.MinScore
		for _, score := range d.scores[box*d.stride:][:d.classes] {
			if score > top { // seldom true, so quicker than max
				top = score
			}
		}
		best[box] = top
	}
	kept, _ := d.Select(d.boxes, best)
	return kept
}

// eachClass suppresses within each class, and keeps the best of all.
func (d detector) eachClass(perClass int) []detection {
	var found []detection
	s, column := d.Suppression, make([]float32, len(d.boxes)/4)
	s.Limit = min(perClass, d.Limit)
	for class := 0; class < d.classes && len(column) > 0; class++ {
		for box := range column {
			column[box] = d.scores[box*d.stride+class]
		}
		kept, scores := s.Select(d.boxes, column)
		for i, box := range kept {
			found = append(found, detection{box, class, scores[i]})
		}
	}
	return byScore(found)[:min(len(found), d.Limit)]
}

// ranked returns a box's classes, best first.
func (d detector) ranked(box int) []detection {
	found := make([]detection, d.classes)
	for class := range found {
		found[class] = detection{box, class, d.scores[box*d.stride+class]}
	}
	return byScore(found)
}

func byScore(found []detection) []detection {
	slices.SortStableFunc(found, func(a, b detection) int { return cmp.Compare(b.score, a.score) })
	return found
}
