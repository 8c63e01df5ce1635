package keras

import (
	"bytes"
	"encoding/json"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"

	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
)

// value is a piece of a configuration: what encoding/json decodes, in which a tensor may have replaced a reference to it.
// A value that is absent or null reads as zero.
type value struct{ raw any }

// nonFinite also matches whole strings, so as not to look inside them.
var nonFinite = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?Infinity|NaN`)

// parseJSON reads Python's JSON, which has words for the numbers that are not finite.
func parseJSON(text []byte) value {
	if bytes.Contains(text, []byte("Infinity")) || bytes.Contains(text, []byte("NaN")) {
		text = nonFinite.ReplaceAllFunc(text, func(match []byte) []byte {
			if match[0] == '"' {
				return match
			}
			return strconv.AppendQuote(nil, string(match))
		})
	}
	var v value
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&v.raw); err != nil {
		fail.With("the model's configuration is not JSON: %w", err)
	}
	return v
}

func (v value) isNull() bool { return v.raw == nil }

func (v value) or(other value) value {
	if v.isNull() {
		return other
	}
	return v
}

func (v value) fields() map[string]any {
	fields, _ := v.raw.(map[string]any)
	return fields
}

func (v value) field(name string) value { return value{v.fields()[name]} }

func (v value) has(name string) bool {
	_, ok := v.fields()[name]
	return ok
}

func (v value) keys() []string { return slices.Sorted(maps.Keys(v.fields())) }

func (v value) class() string { return v.field("class_name").text() }

// items returns the entries of a list, a tuple or an array, and nil for anything else.
func (v value) items() []value {
	switch v.class() {
	case "__tuple__":
		v = v.field("config").field("value").or(v.field("items")).or(v.field("config"))
	case "__numpy__", "__tensor__":
		v = v.field("config").field("value")
	}
	list, ok := v.raw.([]any)
	if !ok {
		return nil
	}
	items := make([]value, len(list))
	for i, raw := range list {
		items[i] = value{raw}
	}
	return items
}

// list is like items, and takes any other value as a list of one.
func (v value) list() []value {
	if items := v.items(); items != nil || v.isNull() {
		return items
	}
	return []value{v}
}

func (v value) text() string {
	text, _ := v.raw.(string)
	return text
}

func (v value) isTrue() bool { return v.raw == true }

func (v value) float() float64 {
	switch raw := v.raw.(type) {
	case nil:
		return 0
	case bool:
		if raw {
			return 1
		}
		return 0
	case json.Number:
		return get(raw.Float64())
	case string:
		return get(strconv.ParseFloat(raw, 64))
	}
	if inner := v.field("config").field("value"); !inner.isNull() {
		return inner.float()
	}
	fail.With("a setting that must be a number is a list or a tensor")
	return 0
}

func (v value) floatOr(otherwise float64) float64 {
	if v.isNull() {
		return otherwise
	}
	return v.float()
}

func (v value) int() int { return int(min(max(v.float(), math.MinInt32), math.MaxInt32)) }

func (v value) intOr(otherwise int) int {
	if v.isNull() {
		return otherwise
	}
	return v.int()
}

// ints reads one integer or a list, in which null is an open extent.
func (v value) ints() []int {
	var list []int
	for _, item := range v.list() {
		list = append(list, item.intOr(ir.Dynamic))
	}
	return list
}

// leaves returns all that is nested in v, in Keras' order: that of lists, and of sorted keys.
func (v value) leaves() []value {
	items := v.items()
	if items == nil && v.class() == "" {
		for _, key := range v.keys() {
			items = append(items, v.field(key))
		}
	}
	if items == nil {
		return []value{v}
	}
	var leaves []value
	for _, item := range items {
		leaves = append(leaves, item.leaves()...)
	}
	return leaves
}

// tensor returns nil unless v is one.
func (v value) tensor() *ir.Value {
	t, _ := v.raw.(*ir.Value)
	return t
}

func (v value) tensors() []*ir.Value {
	var tensors []*ir.Value
	for _, leaf := range v.leaves() {
		if t := leaf.tensor(); t != nil {
			tensors = append(tensors, t)
		}
	}
	return tensors
}

// listOf returns one tensor as it is, and several as a list.
func listOf(tensors ...*ir.Value) value {
	if len(tensors) == 1 {
		return value{tensors[0]}
	}
	list := make([]any, len(tensors))
	for i, t := range tensors {
		list[i] = t
	}
	return value{list}
}

// substitute returns a copy in which each part that replace accepts is replaced.
func (v value) substitute(replace func(value) (value, bool)) value {
	if replacement, ok := replace(v); ok {
		return replacement
	}
	switch raw := v.raw.(type) {
	case []any:
		list := make([]any, len(raw))
		for i, item := range raw {
			list[i] = value{item}.substitute(replace).raw
		}
		return value{list}
	case map[string]any:
		fields := make(map[string]any, len(raw))
		for _, key := range v.keys() {
			fields[key] = v.field(key).substitute(replace).raw
		}
		return value{fields}
	}
	return v
}
