package wire

import (
	"errors"
	"maps"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/quern-ml/quern/internal/fail"
)

func TestWhatIsWrittenReadsBack(t *testing.T) {
	m := Message{}.WithInt(1, -5).WithString(2, "name").WithEntry(3, "key", []byte("value")).WithInt(4, 7).With(4, []byte{8, 0x80, 1})
	if m.Get(1).Int() != -5 || m.Get(2).String() != "name" || m.Get(9).Int() != 0 || string(maps.Collect(m.Entries(3))["key"]) != "value" {
		t.Errorf("%x reads back wrongly", m)
	}
	var numbers []uint64
	for f := range m.All(4) {
		numbers = slices.AppendSeq(numbers, f.Numbers(protowire.VarintType))
	}
	if !slices.Equal(numbers, []uint64{7, 8, 128}) {
		t.Errorf("a list that is partly packed reads as %v", numbers)
	}
}

func TestAMessageCutShortIsDamaged(t *testing.T) {
	m := Message{}.WithString(300, "some text")
	for size := 1; size < len(m); size++ {
		if err := fail.Catch(func() { m[:size].Get(300) }); !errors.Is(err, ErrDamaged) {
			t.Errorf("%d bytes give %v", size, err)
		}
	}
}
