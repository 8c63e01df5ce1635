package executor

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tfexecutor"
	"github.com/quern-ml/quern/internal/ir"
)

// frame is a TF1 loop. Each variable goes Enter → Merge → Switch, and then to an Exit or, by way of the body, back to the Merge.
type frame struct {
	enters   []*ir.Op
	params   map[*ir.Value]int // the values that stand for a variable inside the loop
	borders  map[*ir.Op]bool   // the nodes that make those
	next     []*ir.Value       // each variable's value for the next round
	waits    []*ir.Value       // the control edges into the next round
	exits    map[*ir.Op]int
	loopCond *ir.Op
}

// loops turns each frame into a tf.While, inner ones first.
func (s *structurer) loops(graph *ir.Op) error {
	var frames [][]*ir.Op
	index := map[string]int{}
	for node := range graph.Body().Ops() {
		if name := node.Str("frame_name"); node.Is(tfexecutor.Enter) {
			if _, ok := index[name]; !ok {
				index[name], frames = len(frames), append(frames, nil)
			}
			frames[index[name]] = append(frames[index[name]], node)
		}
	}
	for count := 0; count != len(frames); {
		count = len(frames)
		var outer [][]*ir.Op
		for _, enters := range frames {
			if done, err := s.loop(graph, newFrame(enters)); err != nil {
				return err
			} else if !done {
				outer = append(outer, enters)
			}
		}
		frames = outer
	}
	return nil
}

func newFrame(enters []*ir.Op) *frame {
	f := &frame{enters: enters, params: map[*ir.Value]int{}, borders: map[*ir.Op]bool{}, exits: map[*ir.Op]int{}}
	for i, enter := range enters {
		f.params[enter.Result(0)], f.borders[enter], f.next = i, true, append(f.next, enter.Result(0))
		for _, merge := range enter.Result(0).UsersNamed(tfexecutor.Merge) {
			f.addVariable(i, merge)
		}
	}
	return f
}

func (f *frame) addVariable(i int, merge *ir.Op) {
	for _, v := range merge.Operands() {
		if source := v.From(tfexecutor.Source); source != nil && sinkOf(source) != nil {
			f.params[merge.Result(0)], f.borders[merge] = i, true
			f.next[i], f.waits = sinkOf(source).Operand(1), append(f.waits, sinkOf(source).Operands()[2:]...)
		}
	}
	for _, fork := range merge.Result(0).UsersNamed(tfexecutor.Switch) {
		if loopCond := fork.Operand(1).From(tfexecutor.LoopCond); loopCond != nil {
			f.params[fork.Result(1)], f.borders[fork], f.loopCond = i, true, loopCond
			for _, exit := range fork.Result(0).UsersNamed(tfexecutor.Exit) {
				f.exits[exit] = i
			}
		}
	}
}

// loop reports false if the frame has to wait for one inside it.
func (s *structurer) loop(graph *ir.Op, f *frame) (bool, error) {
	if f.loopCond == nil {
		return false, f.enters[0].Errorf("starts a loop that has no condition")
	}
	nested := false
	stop := func(v *ir.Value) bool {
		nested = nested || v.Op().Is(tfexecutor.Exit)
		return f.borders[v.Op()] || v.Op().Is(tfexecutor.Exit)
	}
	tested, stepped := f.loopCond.Operands(), slices.Concat(f.next, f.waits)
	condNodes, bodyNodes := needed(tested, stop), needed(stepped, stop)
	if nested {
		return false, nil
	}
	var start, controls []*ir.Value
	for _, enter := range f.enters {
		start, controls = append(start, enter.Operand(0)), append(controls, enter.Operands()[1:]...)
	}
	name, types := f.enters[0].Str("frame_name"), anyShape(start)
	cond, err := s.outline(name+"_cond", types, f.params, condNodes, tested)
	if err != nil {
		return false, err
	}
	body, err := s.outline(name+"_body", types, f.params, bodyNodes, stepped)
	if err != nil {
		return false, err
	}
	loop := place(graph, ir.Loc{Name: name}, "tf.While", types, ir.Attrs{"cond": cond, "body": body, "is_stateless": ir.BoolAttr(false)}, start, controls)
	for exit, i := range f.exits {
		exit.Replace(loop.Result(i), tfexecutor.ControlOf(loop))
	}
	return true, nil
}
