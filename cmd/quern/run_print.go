package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/quern-ml/quern"
	"github.com/quern-ml/quern/tensor"
)

// outputPrinter shows a run's outputs on a terminal.
type outputPrinter struct {
	w       io.Writer
	classes bool // whether a vector of scores is taken for a classifier's, even without labels
	top     int
	json    bool
	labels  []string
}

func (p outputPrinter) print(infos []quern.TensorInfo, outputs []*tensor.Tensor) (err error) {
	labelled := p.labels == nil
	entries := []jsonOutput{}
	for i, t := range outputs {
		info := infos[i]
		if info.Quantization != nil {
			if t, err = info.Dequantize(t); err != nil {
				return err
			}
		}
		labels := info.Labels
		if len(p.labels) == t.Len() {
			labels, labelled = p.labels, true
		}
		if len(labels) != t.Len() {
			labels = nil
		}
		var top []class
		if isScores(t) && (p.classes || labels != nil) {
			top = p.topClasses(t, labels)
		}
		if p.json {
			entries = append(entries, jsonOutput{info.Label(), outputs[i].DType().String(), append(tensor.Shape{}, t.Shape()...), jsonValues(t), top})
			continue
		}
		if fmt.Fprintf(p.w, "%s: %v\n", printable(info.Label()), outputs[i]); top == nil {
			fmt.Fprintln(p.w, " ", firstElements(t))
		}
		for _, c := range top {
			fmt.Fprintln(p.w, strings.TrimRight(fmt.Sprintf("  %9.4f  %4d  %s", t.Float(c.Class), c.Class, printable(c.Label)), " "))
		}
	}
	if !labelled {
		return fmt.Errorf("the --labels file has %d lines, and no output has as many classes: %v", len(p.labels), outputs)
	}
	if p.json {
		return json.NewEncoder(p.w).Encode(map[string][]jsonOutput{"outputs": entries})
	}
	return nil
}

func isScores(t *tensor.Tensor) bool {
	return t.DType() != tensor.String && t.Len() > 1 && slices.Contains(t.Shape(), t.Len())
}

func (p outputPrinter) topClasses(t *tensor.Tensor, labels []string) (top []class) {
	scores, order := t.Floats(), make([]int, t.Len())
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
	for _, i := range order[:min(p.top, len(order))] {
		c := class{Class: i, Score: jsonNumber(scores[i], 32)}
		if labels != nil {
			c.Label = labels[i]
		}
		top = append(top, c)
	}
	return top
}

func firstElements(t *tensor.Tensor) string {
	const shown = 16
	items := make([]string, min(t.Len(), shown))
	for i := range items {
		items[i] = element(t, i)
	}
	if t.Len() > shown {
		items = append(items, "…")
	}
	return strings.Join(items, " ")
}

func element(t *tensor.Tensor, i int) string {
	switch dtype := t.DType(); {
	case dtype == tensor.String:
		return strconv.Quote(tensor.Data[string](t)[i])
	case dtype == tensor.Bool:
		return strconv.FormatBool(t.Int(i) != 0)
	case dtype.IsSigned():
		return strconv.FormatInt(t.Int(i), 10)
	case dtype.IsUnsigned():
		return strconv.FormatUint(t.Bits(i), 10)
	case dtype.IsComplex():
		return fmt.Sprintf("%.6g", t.Complex(i))
	}
	return fmt.Sprintf("%.6g", t.Float(i))
}

// printable keeps a name from a file from steering the terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) || r == unicode.ReplacementChar }) {
		return strconv.Quote(text)
	}
	return text
}

func listModel(w io.Writer, r runnable) {
	list := func(kind string, infos []quern.TensorInfo) {
		for _, info := range infos {
			fmt.Fprintf(w, "%-9s %s %v%v", kind, printable(info.Label()), info.DType, info.Shape)
			if q := info.Quantization; q != nil {
				fmt.Fprintf(w, " scale %.6g zero point %d", q.Scales[0], q.ZeroPoints[0])
			}
			if info.Std != nil {
				fmt.Fprintf(w, " mean %.6g std %.6g", info.Mean, info.Std)
			}
			if info.Labels != nil {
				fmt.Fprintf(w, " with %d labels", len(info.Labels))
			}
			fmt.Fprintln(w)
		}
	}
	list("input", r.Inputs())
	list("output", r.Outputs())
	if model, ok := r.(*quern.Model); ok {
		for _, name := range model.Signatures() {
			fmt.Fprintln(w, "signature", printable(name))
		}
		for _, name := range model.Tensors() {
			fmt.Fprintln(w, "tensor   ", printable(name))
		}
	}
}
