package lite

import (
	"cmp"
	"hash/crc32"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
)

// renaming returns the pattern tf op(operands) → tfl op(operands).
func renaming(from, to string, attrs attrMaker) []rewrite.Pattern {
	return on(func(b builder, op *ir.Op) bool { return b.replace(op, to, attrs(op), op.Operands()...) }, from)
}

var variablePatterns = slices.Concat(
	renaming("tf.VarHandleOp", "tfl.var_handle", carry("container", "shared_name")),
	renaming("tf.ReadVariableOp", "tfl.read_variable", carry()),
	renaming("tf.AssignVariableOp", "tfl.assign_variable", carry()),
)

var tableUsers = map[string]string{
	"tf.LookupTableFindV2": "tfl.hashtable_find", "tf.LookupTableSizeV2": "tfl.hashtable_size",
	"tf.LookupTableImportV2": "tfl.hashtable_import", "tf.InitializeTableV2": "tfl.hashtable_import",
}

// HashTableV2 and its users → hashtable and its users, for a fixed table between strings and int64
func legalizeTable(b builder, op *ir.Op) bool {
	var types dtypes
	for _, name := range []string{"key_dtype", "value_dtype"} {
		attr, _ := op.Attr(name).(ir.TypeAttr)
		types |= 1 << ir.DTypeOf(attr.Type)
	}
	uses := slices.Clone(op.Result(0).Uses())
	if types != text|i64 || slices.ContainsFunc(uses, func(use ir.Use) bool { return tableUsers[use.Op.Name()] == "" }) {
		return false
	}
	attrs := carry("key_dtype", "value_dtype")(op)
	attrs["table_id"] = ir.I32Attr(int(int32(crc32.ChecksumIEEE([]byte(cmp.Or(op.Str("shared_name"), op.Loc.Name))))))
	table := b.Value("tfl.hashtable", ir.Tensor(tfl.Resource, 1), attrs)
	for _, use := range uses {
		b.before(use.Op).replace(use.Op, tableUsers[use.Op.Name()], nil, slices.Concat([]*ir.Value{table}, use.Op.Operands()[1:])...)
	}
	return rewrite.Replace(op, table)
}

// insertCallOnce makes each entry function start by running the session's initializers, once.
func insertCallOnce(module *ir.Op) error {
	var initializers []string
	for op := range module.Body().Ops() {
		if names, ok := op.Attr("initializers").(ir.ArrayAttr); ok && op.Is("tf_saved_model.session_initializer") {
			for _, name := range names {
				symbol, _ := name.(ir.SymbolAttr)
				initializers = append(initializers, string(symbol))
			}
		}
	}
	for _, fn := range ir.Funcs(module) {
		if fn.Public() && !slices.Contains(initializers, fn.Symbol()) {
			b := ir.AtStart(fn.Body())
			for _, name := range initializers {
				b.Op("tfl.call_once", nil, ir.Attrs{"session_init_function": ir.StringAttr(name)})
			}
		}
	}
	return nil
}
