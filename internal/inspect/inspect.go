// Package inspect describes a tfl module without running it.
package inspect

import (
	"cmp"
	"maps"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/format/tflite"
	"github.com/quern-ml/quern/internal/ir"
)

// Summary describes a model. Its counts take an open extent as 1, and the body of a loop once.
type Summary struct {
	Description string `json:"description"`
	// MinRuntime is the first TFLite release that has all its operators; "" if they are all custom.
	MinRuntime string `json:"min_runtime"`
	Cost
	// Signatures has the main graph first, with no names if it has no signature.
	Signatures []Signature `json:"signatures"`
	// Operators has the most multiply-adds first.
	Operators []Operator `json:"operators"`
	// Precisions counts the operators by their types, as Layer.Precision names them.
	Precisions map[string]int `json:"precisions"`
	// Metadata and Files give the size in bytes of each metadata entry and attached file.
	Metadata map[string]int `json:"metadata"`
	Files    map[string]int `json:"files"`
	// Layers holds each graph's inputs and then its operators, in the order in which they run.
	Layers []Layer `json:"layers"`
}

// Signature is one way to call a model.
type Signature struct {
	Names   []string `json:"names"`
	Inputs  []Port   `json:"inputs"`
	Outputs []Port   `json:"outputs"`
}

// Port is an input or output.
type Port struct {
	Name string `json:"name"`
	Key  string `json:"key,omitempty"`
	Tensor
	Mean   []float64 `json:"mean,omitempty"`
	Std    []float64 `json:"std,omitempty"`
	Labels []string  `json:"labels,omitempty"`
}

// Operator sums the layers of one kind.
type Operator struct {
	Op    string `json:"op"`
	Count int    `json:"count"`
	Cost
}

// Layer is one operator, or one input of a graph.
type Layer struct {
	Name  string `json:"name"`
	Op    string `json:"op"`
	Graph string `json:"graph"`
	// From lists the layers whose results it reads, by their index.
	From    []int    `json:"from"`
	Results []Tensor `json:"results"`
	// Weights is its largest constant of real numbers, if it has one.
	Weights *Tensor `json:"weights,omitempty"`
	// Cost leaves out the constants that an earlier layer shares.
	Cost
}

// Input is the Op of a Layer that is an input.
const Input = "input"

// Precision names the type of a layer's result, and that of its weights if it is another.
func (l Layer) Precision() string {
	switch {
	case len(l.Results) == 0:
		return "no result"
	case l.Weights != nil && l.Weights.Type != l.Results[0].Type:
		return l.Results[0].Type + " with " + l.Weights.Type + " weights"
	}
	return l.Results[0].Type
}

// Module describes a module of tfl ops.
func Module(module *ir.Op) (*Summary, error) {
	s := &Summary{
		Description: module.Str(tflite.DescriptionAttr), Precisions: map[string]int{},
		Metadata: sizes(module, tflite.MetadataAttr), Files: sizes(module, tflite.FilesAttr),
	}
	inputs, outputs, err := tflite.Metadata(module)
	if err != nil {
		return nil, err
	}
	var runtime tflite.Release
	for _, op := range tflite.Operators(module) {
		if runtime = max(runtime, tflite.Since(op)); runtime > 0 {
			s.MinRuntime = runtime.String()
		}
	}
	counted := constants{}
	for _, fn := range ir.Funcs(module) {
		s.addGraph(fn, counted)
		if fn.Attr("tf.entry_function") != nil || fn.Symbol() == "main" {
			s.Signatures = append(s.Signatures, Signature{
				Names:  append([]string{}, tfl.SignatureKeys(fn)...),
				Inputs: ports(tfl.Inputs(fn), fn.Body().Args(), inputs), Outputs: ports(tfl.Outputs(fn), fn.Body().Last().Operands(), outputs),
			})
			inputs, outputs = nil, nil
		}
	}
	s.sum()
	return s, nil
}

func sizes(module *ir.Op, attr string) map[string]int {
	entries, _ := module.Attr(attr).(ir.DictAttr)
	sizes := map[string]int{}
	for _, entry := range entries {
		text, _ := entry.Value.(ir.StringAttr)
		sizes[entry.Name] = len(text)
	}
	return sizes
}

func ports(names []tfl.Port, values []*ir.Value, metadata []tflite.TensorMetadata) []Port {
	list := make([]Port, len(values))
	for i, v := range values {
		list[i] = Port{Name: names[i].Name, Key: names[i].Key, Tensor: tensorOf(v)}
		if i < len(metadata) {
			list[i].Mean, list[i].Std, list[i].Labels = metadata[i].Mean, metadata[i].Std, metadata[i].Labels
		}
	}
	return list
}

func (s *Summary) addGraph(fn *ir.Op, counted constants) {
	makers := map[*ir.Value]int{}
	add := func(layer Layer, results ...*ir.Value) {
		layer.Graph, layer.Results = fn.Symbol(), []Tensor{}
		for _, v := range results {
			layer.Results, makers[v] = append(layer.Results, tensorOf(v)), len(s.Layers)
		}
		s.Layers = append(s.Layers, layer)
	}
	for i, port := range tfl.Inputs(fn) {
		add(Layer{Name: cmp.Or(port.Name, port.Key), Op: Input, From: []int{}}, fn.Body().Arg(i))
	}
	for _, op := range tflite.Operators(fn) {
		layer := Layer{Name: op.Loc.Name, Op: tflite.OperatorName(op), From: []int{}, Weights: weightsOf(op), Cost: counted.cost(op)}
		op.Walk(func(inner *ir.Op) {
			for _, v := range inner.Operands() {
				if maker, ok := makers[v]; ok {
					layer.From = append(layer.From, maker)
				}
			}
		})
		slices.Sort(layer.From)
		layer.From = slices.Compact(layer.From)
		add(layer, op.Results()...)
	}
}

func (s *Summary) sum() {
	kinds := map[string]Operator{}
	for _, layer := range s.Layers {
		if layer.Op != Input {
			kind := kinds[layer.Op]
			kinds[layer.Op] = Operator{layer.Op, kind.Count + 1, kind.plus(layer.Cost)}
			s.Cost = s.plus(layer.Cost)
			s.Precisions[layer.Precision()]++
		}
	}
	s.Operators = slices.SortedFunc(maps.Values(kinds), func(a, b Operator) int {
		return cmp.Or(cmp.Compare(b.MultiplyAdds, a.MultiplyAdds), cmp.Compare(b.Count, a.Count), cmp.Compare(a.Op, b.Op))
	})
}

// Count returns the number of operators.
func (s *Summary) Count() (n int) {
	for _, kind := range s.Operators {
		n += kind.Count
	}
	return n
}
