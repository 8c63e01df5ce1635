package tfl

import (
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/quern-ml/quern/internal/ir"
)

// Enum returns #tfl<kind value>, such as #tfl<mirror_pad_attr REFLECT>.
func Enum(kind, value string) ir.DialectAttr {
	return ir.DialectAttr{Name: "tfl", Body: kind + " " + value}
}

// EnumOf returns the value of an attribute that is an Enum or a string, or "".
func EnumOf(op *ir.Op, name string) string {
	if attr, ok := op.Attr(name).(ir.DialectAttr); ok {
		return strings.TrimSpace(attr.Body[strings.IndexByte(attr.Body, ' ')+1:])
	}
	return op.Str(name)
}

// Bytes returns the attribute that holds a custom op's options.
func Bytes(data []byte) ir.DialectAttr {
	return ir.DialectAttr{Name: "tfl", Body: fmt.Sprintf(`const_bytes : "0x%X"`, data)}
}

// CustomOptions returns the options of a tfl.custom op.
func CustomOptions(op *ir.Op) ([]byte, error) {
	attr, _ := op.Attr("custom_option").(ir.DialectAttr)
	_, text, _ := strings.Cut(attr.Body, `"`)
	text, _, _ = strings.Cut(text, `"`)
	if digits, ok := strings.CutPrefix(text, "0x"); ok {
		return hex.DecodeString(digits)
	}
	return []byte(text), nil
}

// Resource is the element type of a variable's or a hash table's handle.
var Resource = ir.Named("!tf_type.resource")

// IsVariable is the unit attribute of a constant that is the first value of a state tensor.
const IsVariable = "tfl.is_variable"

var stateOperands = map[string][]int{
	"tfl.lstm":                         {18, 19},
	"tfl.unidirectional_sequence_lstm": {18, 19},
	"tfl.bidirectional_sequence_lstm":  {35, 36, 37, 38},
	"tfl.rnn":                          {4},
	"tfl.unidirectional_sequence_rnn":  {4},
	"tfl.bidirectional_sequence_rnn":   {4, 8},
	"tfl.svdf":                         {4},
}

// StateOperands returns the operands that op updates in place. One that is a constant gives
// only the state's first value: the state then lasts from one run to the next.
func StateOperands(op *ir.Op) []int { return stateOperands[op.Name()] }

// StateName returns the name of the variable that keeps one of op's StateOperands between runs.
func StateName(op *ir.Op, operand int) string { return fmt.Sprintf("state %p:%d", op, operand) }

// The attribute that names an op's fused activation, and its value if there is none.
const (
	Activation   = "fused_activation_function"
	NoActivation = ir.StringAttr("NONE")
)

// Activated reports whether op applies an activation of its own.
func Activated(op *ir.Op) bool {
	activation := op.Attr(Activation)
	return activation != nil && activation != NoActivation
}
