package ir_test

import (
	"slices"
	"testing"

	"github.com/quern-ml/quern/internal/ir"
)

func TestCapturedLeavesOutOperandsAndInnerValues(t *testing.T) {
	module := mustRead(t, `func.func @main(%a: i32, %b: i32, %c: i32) {
  "test.branch"(%a) ({
    %d = "test.add"(%c, %c) : (i32, i32) -> i32
    "test.yield"(%d) : (i32) -> ()
  }, {
    "test.yield"(%b, %c) : (i32, i32) -> ()
  }) : (i32) -> ()
  return
}`)
	body := module.Resolve("main").Body()
	branch, a, b, c := body.First(), body.Arg(0), body.Arg(1), body.Arg(2)
	if !slices.Equal(branch.Captured(), []*ir.Value{c, b}) || !slices.Equal(branch.Inputs(), []*ir.Value{c, b, a}) {
		t.Errorf("the op captures %d values and has %d inputs", len(branch.Captured()), len(branch.Inputs()))
	}
	if got := branch.Region(1).Captured(); !slices.Equal(got, []*ir.Value{b, c}) {
		t.Errorf("its second region captures %d values", len(got))
	}
	if len(branch.Inside()) != 3 || body.Holder(module.Find("test.add")[0]) != branch {
		t.Errorf("it holds %d ops", len(branch.Inside()))
	}
}
