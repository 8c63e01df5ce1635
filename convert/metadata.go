package convert

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/format/picture"
	"github.com/quern-ml/quern/internal/format/tflite"
	"github.com/quern-ml/quern/internal/inspect"
	"github.com/quern-ml/quern/internal/ir"
)

// Summary describes a model's signatures, operators, sizes, quantization and metadata.
type Summary = inspect.Summary

// Inspect describes the model without running it.
func (m *Model) Inspect() (summary *Summary, err error) {
	err = m.read(func(module *ir.Op) (err error) {
		summary, err = inspect.Module(module)
		return err
	})
	return summary, err
}

// Metadata is what Attach records, in the form that TFLite's support libraries and quern read.
type Metadata struct {
	// Mean and Std say that an image's values, from 0 to 255, go in as (value − Mean) / Std. Each has one number, or one
	// for each channel. They apply to every input that can hold an image, or else to the only input.
	Mean, Std []float64
	// Labels names the classes of outputs, by the output's name. The name "" stands for the one output that has as many classes.
	Labels map[string][]string
}

// Attach adds to the model's metadata, and keeps the rest of it.
func (m *Model) Attach(metadata Metadata) error {
	return m.read(func(module *ir.Op) error {
		fn := tfl.Entries(module)[0]
		inputs, outputs := describePorts(fn, tfl.Inputs(fn), tfl.Outputs(fn))
		if err := normalize(inputs, fn.Body().Args(), metadata.Mean, metadata.Std); err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(metadata.Labels)) {
			i, err := labelled(fn, name, len(metadata.Labels[name]))
			if err != nil {
				return err
			}
			outputs[i].Labels = metadata.Labels[name]
		}
		return tflite.Describe(module, inputs, outputs)
	})
}

// describePorts pairs a function's inputs and outputs with those that its metadata was written for.
func describePorts(fn *ir.Op, oldInputs, oldOutputs []tfl.Port) (inputs, outputs []tflite.Description) {
	describe := func(ports, old []tfl.Port) []tflite.Description {
		list := make([]tflite.Description, len(ports))
		for i, port := range ports {
			if list[i].Name, list[i].Was = cmp.Or(port.Key, port.Name), i; i >= len(old) || old[i].Name != port.Name {
				list[i].Was = findPort(old, port.Name)
			}
		}
		return list
	}
	return describe(tfl.Inputs(fn), oldInputs), describe(tfl.Outputs(fn), oldOutputs)
}

// setPortsAndMetadata keeps each entry of the metadata with its tensor when inputs and outputs are cut, pinned or reordered.
func (c *conversion) setPortsAndMetadata(module *ir.Op) error {
	fn := tfl.Entries(module)[0]
	oldInputs, oldOutputs := tfl.Inputs(fn), tfl.Outputs(fn)
	if err := c.setPorts(module); err != nil || len(c.options.Inputs)+len(c.options.Outputs)+len(c.options.Pins) == 0 {
		return err
	}
	if inputs, outputs, err := tflite.Metadata(module); inputs == nil && outputs == nil {
		return err
	}
	inputs, outputs := describePorts(fn, oldInputs, oldOutputs)
	return tflite.Describe(module, inputs, outputs)
}

func normalize(inputs []tflite.Description, args []*ir.Value, mean, std []float64) error {
	if len(mean)+len(std) == 0 {
		return nil
	}
	odd := func(x float64) bool { return !(math.Abs(x) <= math.MaxFloat32) }
	if slices.ContainsFunc(slices.Concat(mean, std), odd) || slices.Contains(std, 0) {
		return errors.New("the mean and the standard deviation must be finite, and the standard deviation not zero")
	}
	// TFLite's libraries want the two lists to be equally long.
	count, done := max(len(mean), len(std)), false
	stretch := func(values []float64, neutral float64) []float64 {
		if len(values) == 0 {
			values = []float64{neutral}
		}
		return slices.Repeat(values, count/len(values))
	}
	for i, arg := range args {
		channels := picture.Channels(arg.Shape())
		if channels == 0 && len(args) > 1 {
			continue
		}
		if inputs[i].Channels = channels; channels == 0 && arg.Rank() > 0 {
			channels = arg.Shape()[arg.Rank()-1]
		}
		if len(mean) > 1 && len(mean) != channels || len(std) > 1 && len(std) != channels {
			return fmt.Errorf("the input %q has the shape %v, so the mean and the standard deviation take one number or %d", inputs[i].Name, arg.Shape(), max(channels, 1))
		}
		inputs[i].Mean, inputs[i].Std, done = stretch(mean, 0), stretch(std, 1), true
	}
	if !done {
		return errors.New("no input has the shape of an image, so none can take the mean and the standard deviation")
	}
	return nil
}

// labelled returns the output that count labels are for.
func labelled(fn *ir.Op, name string, count int) (int, error) {
	var fitting []int
	var shapes []string
	for i, port := range tfl.Outputs(fn) {
		v := fn.Body().Last().Operand(i)
		shapes = append(shapes, fmt.Sprint(cmp.Or(port.Key, port.Name), v.Shape()))
		if name == "" && v.Rank() > 0 && v.Shape()[v.Rank()-1] == count || name != "" && findPort([]tfl.Port{port}, name) == 0 {
			fitting = append(fitting, i)
		}
	}
	switch {
	case count == 0:
		return 0, errors.New("there are no labels")
	case len(fitting) == 1:
		return fitting[0], nil
	case name != "":
		return 0, fmt.Errorf("there is no output %q to label; the outputs are %q", name, shapes)
	}
	return 0, fmt.Errorf("%d outputs have as many classes as the %d labels; name one of %q", len(fitting), count, shapes)
}
