package tflite

import (
	"testing"

	flatbuffers "github.com/google/flatbuffers/go"
	"github.com/google/go-cmp/cmp"

	"github.com/quern-ml/quern/internal/ir"
)

func TestDescribeKeepsWhatItDoesNotChange(t *testing.T) {
	const author, description = 4, 1
	e := &encoder{Builder: flatbuffers.NewBuilder(0)}
	one := func(item offset) offset { return e.offsets([]offset{item}) }
	input := e.table(reference(description, e.CreateString("a photo")))
	e.FinishWithFileIdentifier(e.table(reference(author, e.CreateString("someone")),
		reference(metaSubgraphs, one(e.table(reference(metaInputs, one(input)))))), []byte(metadataIdentifier))
	module := ir.NewModule()
	module.SetAttr(MetadataAttr, ir.Attrs{metadataEntry: ir.StringAttr(e.FinishedBytes()), "other": ir.StringAttr("x")}.Dict())

	scaled, pets, fruit := TensorMetadata{Mean: []float64{1}, Std: []float64{2}}, TensorMetadata{Labels: []string{"cat", "dog"}}, TensorMetadata{Labels: []string{"fig"}}
	for _, edit := range [][2][]Description{
		{{{TensorMetadata: TensorMetadata{Mean: []float64{7}, Std: []float64{7}}}}, {{TensorMetadata: pets, Was: -1}}},
		{{{Was: -1}, {TensorMetadata: scaled}}, {{TensorMetadata: fruit, Was: -1}, {Was: 0}}},
	} {
		if err := Describe(module, edit[0], edit[1]); err != nil {
			t.Fatal(err)
		}
	}
	inputs, outputs, err := Metadata(module)
	if diff := cmp.Diff([][]TensorMetadata{{{}, scaled}, {fruit, pets}}, [][]TensorMetadata{inputs, outputs}); err != nil || diff != "" {
		t.Error(err, diff)
	}
	model := newFlatbuffer(metadataOf(module)).tableAt(0)
	if got := model.string(author) + ", " + model.tables(metaSubgraphs)[0].tables(metaInputs)[1].string(description); got != "someone, a photo" {
		t.Errorf("kept %q", got)
	}
	if module.Attr(MetadataAttr).(ir.DictAttr).Get("other") == nil {
		t.Error("lost another entry")
	}
}
