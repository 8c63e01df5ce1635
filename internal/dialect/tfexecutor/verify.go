package tfexecutor

import (
	"errors"
	"fmt"
	"slices"

	"github.com/quern-ml/quern/internal/ir"
)

type check = func(op *ir.Op) error

func parentIs(name string) check {
	return func(op *ir.Op) error {
		if !op.Parent().Is(name) {
			return fmt.Errorf("expects parent op '%s'", name)
		}
		return nil
	}
}

// node checks what every op of a graph must satisfy, and then more.
func node(more check) check {
	return func(op *ir.Op) error {
		if err := parentIs(Graph)(op); err != nil {
			return err
		}
		if !op.Is(Sink) && ControlOf(op).Type != Control {
			return fmt.Errorf("result #%d must be control, but got '%v'", len(op.Results())-1, ControlOf(op).Type)
		}
		data, _ := Split(op.Operands())
		if i := slices.IndexFunc(data, func(v *ir.Value) bool { return v.Type == Control }); i >= 0 {
			return fmt.Errorf("found non-control operand #%d after control operand", i+1)
		}
		return more(op)
	}
}

func dataCount(want int) check {
	return func(op *ir.Op) error {
		if data, _ := Split(op.Operands()); len(data) != want {
			return fmt.Errorf("expects %d data operands, but got %d", want, len(data))
		}
		return nil
	}
}

func verifyBody(op *ir.Op, terminator string) error {
	switch blocks := op.Region(0).Blocks(); {
	case len(blocks) != 1:
		return errors.New("region #0 ('body') failed to verify constraint: region with 1 blocks")
	case len(blocks[0].Args()) > 0:
		return errors.New("expects body without any arguments")
	case !blocks[0].Last().Is(terminator):
		return fmt.Errorf("expects regions to end with '%s', found '%s'", terminator, blocks[0].Last().Name())
	}
	return nil
}

func verifyGraph(graph *ir.Op) error {
	if err := verifyBody(graph, Fetch); err != nil {
		return err
	}
	for op := range graph.Body().Ops() {
		if op.Def.Dialect() != "tf_executor" {
			return op.Errorf("unallowed inside a tf_executor.graph region")
		} else if op.Is(Graph) {
			return op.Errorf("unallowed directly inside another tf_executor.graph")
		}
	}
	fetch := graph.Body().Last()
	data, _ := Split(fetch.Operands())
	if len(data) < len(graph.Results()) {
		return fetch.Errorf("does not have enough operands to cover the graph returned values")
	}
	for i, v := range data {
		switch {
		case v.Type == Control:
			return fetch.Errorf("operand #%d is a control type, can't be bound to a graph result", i)
		case i >= len(graph.Results()):
			return fetch.Errorf("operand #%d does not have a graph results to bind", i)
		case v.Type != graph.Result(i).Type:
			return fetch.Errorf("operand #%d type mismatch graph results ('%v' != '%v')", i, graph.Result(i).Type, v.Type)
		}
	}
	return nil
}

func verifyIsland(island *ir.Op) error {
	if err := verifyBody(island, Yield); err != nil {
		return err
	}
	yield := island.Body().Last()
	if outputs := len(island.Results()) - 1; len(yield.Operands()) != outputs {
		return yield.Errorf("has %d operand, but island returns %d", len(yield.Operands()), outputs)
	}
	for i, v := range yield.Operands() {
		if v.Type != island.Result(i).Type {
			return yield.Errorf("operand #%d type mismatch island results", i)
		} else if v.Type == Control {
			return yield.Errorf("unexpected control type for operand #%d", i)
		}
	}
	return dataCount(0)(island)
}

func verifySwitchN(op *ir.Op) error {
	if outputs := len(op.Results()) - 1; op.Int("num_outs") != outputs {
		return fmt.Errorf("expect `num_outs` (%d) results but got %d", op.Int("num_outs"), outputs)
	}
	return dataCount(2)(op)
}

func verifyMerge(op *ir.Op) error {
	if data, _ := Split(op.Operands()); len(data) == 0 {
		return errors.New("expects at least one operand")
	}
	return nil
}

func verifySource(op *ir.Op) error {
	user := op.Result(1).OnlyUser()
	if user == nil {
		return errors.New("expects a single user for produced token")
	} else if !user.Is(Sink) {
		return errors.New("token should be consumed by a sink op")
	}
	return nil
}

func verifySink(op *ir.Op) error {
	source := op.Operand(0).From(Source)
	if source == nil {
		return errors.New("expects a token produced by a tf_executor.NextIteration.Source op")
	}
	if input, output := op.Operand(1).Type, source.Result(0).Type; input != output {
		return fmt.Errorf("input type '%v' mismatch the tf_executor.NextIteration.Source output type: '%v'", input, output)
	}
	return dataCount(2)(op)
}
