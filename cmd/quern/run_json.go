package main

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"

	"github.com/quern-ml/quern/tensor"
)

// jsonOutput is one entry of what run --json prints.
type jsonOutput struct {
	Name  string       `json:"name"`
	Type  string       `json:"type"`
	Shape tensor.Shape `json:"shape"`
	// Values is flat, in row-major order, and dequantized.
	Values []json.RawMessage `json:"values"`
	Top    []class           `json:"top,omitempty"`
}

type class struct {
	Class int             `json:"class"`
	Label string          `json:"label,omitempty"`
	Score json.RawMessage `json:"score"`
}

func jsonValues(t *tensor.Tensor) []json.RawMessage {
	values := make([]json.RawMessage, t.Len())
	for i := range values {
		switch dtype := t.DType(); {
		case dtype == tensor.String:
			values[i], _ = json.Marshal(tensor.Data[string](t)[i]) // any string can be written
		case dtype.IsComplex():
			values[i] = fmt.Appendf(nil, "[%s,%s]", jsonNumber(real(t.Complex(i)), dtype.Bits()/2), jsonNumber(imag(t.Complex(i)), dtype.Bits()/2))
		case dtype.IsFloat():
			values[i] = jsonNumber(t.Float(i), dtype.Bits())
		default:
			values[i] = json.RawMessage(element(t, i))
		}
	}
	return values
}

// jsonNumber writes NaN and the infinities, which JSON lacks, as strings.
func jsonNumber(x float64, bits int) json.RawMessage {
	text := strconv.FormatFloat(x, 'g', -1, max(bits, 32))
	if math.IsNaN(x) || math.IsInf(x, 0) {
		text = strconv.Quote(text)
	}
	return json.RawMessage(text)
}
