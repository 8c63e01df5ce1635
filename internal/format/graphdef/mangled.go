package graphdef

import (
	"bytes"
	"encoding/hex"
	"errors"
	"strings"

	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
)

// MangledTensor decodes #tf_type<tensor_proto : "0x…">, the form in which TensorFlow's MLIR keeps constants of its own types.
func MangledTensor(attr ir.DialectAttr) (value ir.DenseAttr, err error) {
	_, digits, _ := strings.Cut(attr.Body, `"0x`)
	data, err := hex.DecodeString(strings.TrimSuffix(digits, `"`))
	text, ok := bytes.CutPrefix(data, []byte("tftensor$"))
	if err != nil || !ok {
		return value, errors.New("the value is not a tensor in TensorFlow's text form")
	}
	if data, err = FromText("Tensor", text); err != nil {
		return value, err
	}
	err = fail.Catch(func() { value = decodeTensor(data) })
	return value, err
}
