package tf

import "github.com/quern-ml/quern/internal/ir"

// Callee returns the name of the function that a plain call runs, or "" if op is not one.
func Callee(op *ir.Op) string {
	if op.Is("tf.PartitionedCall", "tf.StatefulPartitionedCall", "tf.LegacyCall") {
		return op.Str("f")
	}
	if op.Is("func.call") {
		return op.Str("callee")
	}
	return ""
}

// CalleeAttrs lists, for an op that runs functions, the attributes that name those, and which operand is their first argument.
func CalleeAttrs(op *ir.Op) (attrs []string, firstArg int) {
	switch op.Name() {
	case "tf.If":
		return []string{"then_branch", "else_branch"}, 1
	case "tf.Case":
		return []string{"branches"}, 1
	case "tf.While":
		return []string{"cond", "body"}, 0
	case "func.call":
		return []string{"callee"}, 0
	}
	if Callee(op) != "" || op.Is("tf.BatchFunction") {
		return []string{"f"}, 0
	}
	return nil, 0
}

// Callees returns the functions that op runs, a loop's condition first, and which operand is their first argument.
// An attribute that names no function gives "".
func Callees(op *ir.Op) (names []string, firstArg int) {
	attrs, firstArg := CalleeAttrs(op)
	for _, attr := range attrs {
		list, ok := op.Attr(attr).(ir.ArrayAttr)
		if !ok {
			list = ir.ArrayAttr{op.Attr(attr)}
		}
		for _, item := range list {
			name, _ := item.(ir.SymbolAttr)
			names = append(names, string(name))
		}
	}
	return names, firstArg
}
