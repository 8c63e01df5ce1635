package convert

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/quern-ml/quern/tensor"
)

func TestDataOf(t *testing.T) {
	model, _ := converted(t, "../examples/fashion/saved_model", Options{})
	random, samples := rand.New(rand.NewPCG(1, 1)), make([]Sample, 20)
	for i := range samples {
		image := tensor.New(tensor.Float64, 28, 28)
		for at := range image.Len() {
			image.SetFloat(at, random.Float64())
		}
		samples[i] = Sample{Inputs: []*tensor.Tensor{image}, Label: -1}
	}
	bad := DataOf([]Sample{samples[0], {Name: "row 7", Inputs: []*tensor.Tensor{tensor.New(tensor.Float32, 3)}}}, false)
	if _, err := model.Quantize(t.Context(), QuantizeOptions{Mode: Int8, Data: bad}); err == nil || !strings.HasPrefix(err.Error(), "row 7: input") {
		t.Errorf("a sample of the wrong shape gave %v", err)
	}
	// The same data is read twice, and no class has the samples' label.
	data := DataOf(samples, true)
	report, err := model.Quantize(t.Context(), QuantizeOptions{Mode: Int8, Data: data, Validation: data})
	if err != nil {
		t.Fatal(err)
	}
	e := report.Error
	if report.Calibrated != 20 || e.Samples != 20 || e.Relative > 0.1 || !e.Classes.Labelled || e.Classes.Accuracy != 0 {
		t.Errorf("calibrated on %d samples, with %v on %d", report.Calibrated, e, e.Samples)
	}
}
