package tflite

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
)

// Release is a TFLite release: 214 is 2.14.
type Release int

func (r Release) String() string {
	if r == 110 || r == 113 { // ops of these two arrived in a patch
		return fmt.Sprintf("1.%d.1", r%100)
	}
	return fmt.Sprintf("%d.%d.0", r/100, r%100)
}

// ParseRelease reads "2.14" or "2.14.1".
func ParseRelease(text string) (Release, error) {
	parts := regexp.MustCompile(`^v?([12])\.(\d\d?)(\.\d+)?$`).FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return 0, fmt.Errorf("%q is not a TFLite version such as 2.14", text)
	}
	major, _ := strconv.Atoi(parts[1])
	minor, _ := strconv.Atoi(parts[2])
	return Release(100*major + minor), nil
}

// Since returns the first release that runs op, or 0 for a custom op and for what is no operator.
func Since(op *ir.Op) Release {
	code, ok := codes[op.Name()]
	if !ok {
		return 0
	}
	_, since := versionOf(op, builtins[code])
	return since
}

// OperatorName returns the schema's name for an op, such as CONV_2D, or a custom op's code. It is "" for what is no operator.
func OperatorName(op *ir.Op) string {
	code, ok := codes[op.Name()]
	switch {
	case !ok:
		return ""
	case code == customCode:
		return cmp.Or(op.Str("custom_code"), "CUSTOM")
	}
	return strings.ToUpper(strings.ReplaceAll(builtins[code].name, ".", "_"))
}

// Operators returns the ops under root that a file holds as operators, in order.
func Operators(root *ir.Op) (ops []*ir.Op) {
	root.Walk(func(op *ir.Op) {
		if _, ok := codes[op.Name()]; ok {
			ops = append(ops, op)
		}
	})
	return ops
}

// DeclaredRuntime returns the min_runtime_version of a file that Read accepts, or 0 if it has none.
func DeclaredRuntime(data []byte) (release Release) {
	defer fail.Into(new(error))
	r := &reader{flatbuffer: newFlatbuffer(data)}
	model := r.tableAt(0)
	r.buffers = model.tables(modelBuffers)
	for _, entry := range model.tables(modelMetadata) {
		if entry.string(entryName) == runtimeEntry {
			release, _ = ParseRelease(strings.TrimRight(string(r.buffer(entry.int(entryIndex))), "\x00"))
		}
	}
	return release
}
