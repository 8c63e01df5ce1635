package fail

import (
	"errors"
	"fmt"
	"io"
	"testing"
)

func TestFailureKeepsItsCauseAndGainsItsPlace(t *testing.T) {
	err := Catch(func() {
		defer Wrap(func(err error) error { return fmt.Errorf("tensor 3: %w", err) })
		On(nil)
		Unless(true, "unreached")
		On(io.EOF)
	})
	if !errors.Is(err, io.EOF) || err.Error() != "tensor 3: EOF" {
		t.Errorf("got %v", err)
	}
}

func TestOtherPanicsPassThrough(t *testing.T) {
	defer func() {
		if got := recover(); got != "bug" {
			t.Errorf("recovered %v", got)
		}
	}()
	t.Errorf("caught as %v", Catch(func() { panic("bug") }))
}
