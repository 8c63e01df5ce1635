package main

import (
	"cmp"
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
	labels  []string
}

func (p outputPrinter) print(infos []quern.TensorInfo, outputs []*tensor.Tensor) (err error) {
	labelled := p.labels == nil
	for i, t := range outputs {
		info := infos[i]
		fmt.Fprintf(p.w, "%s: %v\n", printable(info.Label()), t)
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
		if isScores(t) && (p.classes || labels != nil) {
			p.printTop(t, labels)
		} else {
			fmt.Fprintln(p.w, " ", firstElements(t))
		}
	}
	if !labelled {
		return fmt.Errorf("there are %d labels, and no output has as many classes", len(p.labels))
	}
	return nil
}

func isScores(t *tensor.Tensor) bool {
	return t.DType() != tensor.String && t.Len() > 1 && slices.Contains(t.Shape(), t.Len())
}

func (p outputPrinter) printTop(t *tensor.Tensor, labels []string) {
	scores, order := t.Floats(), make([]int, t.Len())
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
	for _, class := range order[:min(p.top, len(order))] {
		line := fmt.Sprintf("  %9.4f  %4d", scores[class], class)
		if labels != nil {
			line += "  " + printable(labels[class])
		}
		fmt.Fprintln(p.w, line)
	}
}

func firstElements(t *tensor.Tensor) string {
	const shown = 16
	items := make([]string, min(t.Len(), shown))
	for i := range items {
		switch dtype := t.DType(); {
		case dtype == tensor.String:
			items[i] = strconv.Quote(tensor.Data[string](t)[i])
		case dtype == tensor.Bool:
			items[i] = strconv.FormatBool(t.Int(i) != 0)
		case dtype.IsSigned():
			items[i] = strconv.FormatInt(t.Int(i), 10)
		case dtype.IsUnsigned():
			items[i] = strconv.FormatUint(t.Bits(i), 10)
		case dtype.IsComplex():
			items[i] = fmt.Sprintf("%.6g", t.Complex(i))
		default:
			items[i] = fmt.Sprintf("%.6g", t.Float(i))
		}
	}
	if t.Len() > shown {
		items = append(items, "…")
	}
	return strings.Join(items, " ")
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
