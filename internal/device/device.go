// Package device knows which operators other runtimes and accelerators take. docs/targets.md names each rule's source.
package device

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/format/tflite"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
)

// The devices.
const (
	Micro   = "tflite-micro"
	EdgeTPU = "edgetpu"
	EthosU  = "ethos-u"
	XNNPACK = "xnnpack"
)

// Names lists the devices.
var Names = []string{Micro, EdgeTPU, EthosU, XNNPACK}

// rules describe one device. They are about either an op's form or its types, since a form is best mended before quantizing.
type rules struct {
	// ops has the rules of each operator that the device has, by the schema's name.
	ops map[string][]rule
	// forms and types apply to every operator.
	forms, types []rule
}

func (r rules) form(op *ir.Op) string {
	own, ok := r.ops[tflite.OperatorName(op)]
	if !ok {
		return "the target has no such operator"
	}
	return broken(op, slices.Concat(r.forms, own))
}

// Target is where a model is to run. The zero Target takes anything.
type Target struct {
	device  string
	runtime tflite.Release
}

// Parse returns the target with one of the Names and a TFLite version. Either may be "".
func Parse(name, minRuntime string) (t Target, err error) {
	if t.device = name; name != "" && !slices.Contains(Names, name) {
		return t, fmt.Errorf("%w; the targets are %s", rewrite.Unknown("target", name, Names), strings.Join(Names, ", "))
	}
	if minRuntime != "" && (name == Micro || name == EthosU) {
		return t, errors.New(name + " has no numbered releases, so it takes no minimum runtime")
	}
	if minRuntime != "" {
		t.runtime, err = tflite.ParseRelease(minRuntime)
	}
	return t, err
}

// FixedShapes reports whether the target sizes every tensor ahead of time.
func (t Target) FixedShapes() bool { return t.device != "" && t.device != XNNPACK }

// Runtime returns the oldest TFLite release that must run the model, or 0.
func (t Target) Runtime() tflite.Release { return t.runtime }

// Finding is an operator that a target does not take.
type Finding struct {
	Layer string `json:"layer"`
	Op    string `json:"op"`
	// Refused says that the model will not run, or not rightly. Otherwise the operator runs on the CPU's plain kernels.
	Refused bool   `json:"refused"`
	Reason  string `json:"reason"`
}

// Takes reports whether the target runs an op. If it is yet to be quantized, its types do not count.
func (t Target) Takes(op *ir.Op, yetToQuantize bool) bool {
	if tflite.OperatorName(op) == "" {
		return true
	}
	reason, _ := t.fault(op, !yetToQuantize)
	return reason == ""
}

func (t Target) fault(op *ir.Op, withTypes bool) (reason string, refused bool) {
	judge := func(r rules) string {
		if reason := r.form(op); reason != "" || !withTypes {
			return reason
		}
		return broken(op, r.types)
	}
	if reason := t.tooNew(op); reason != "" {
		return reason, true
	}
	switch t.device {
	case Micro:
		return judge(micro), true
	case EthosU: // what the NPU leaves goes to tflite-micro
		if reason = judge(ethosU); reason != "" && judge(micro) != "" {
			return "neither the NPU nor tflite-micro runs it: " + judge(micro), true
		}
	case EdgeTPU:
		if reason = broken(op, []rule{fixedShapes}); reason != "" {
			return reason, true
		}
		reason = judge(edgeTPU)
	case XNNPACK:
		reason = judge(xnnpack)
	}
	return reason, false
}

func (t Target) tooNew(op *ir.Op) string {
	// The int8 form has no version of its own, so an old runtime loads it whether or not it reads every scale.
	const perChannelDense tflite.Release = 217
	switch since := tflite.Since(op); {
	case t.runtime == 0:
	case since > t.runtime:
		return fmt.Sprint("in this form it needs TFLite ", since)
	case t.runtime < perChannelDense && op.Is("tfl.fully_connected"):
		return broken(op, []rule{perTensorDense})
	}
	return ""
}

// Check lists, in order, the operators of a module that the target does not take.
func (t Target) Check(module *ir.Op) []Finding {
	findings := []Finding{}
	// The Edge TPU's compiler cuts a graph once. tainted holds the ops past the cut, and mapped those before it.
	tainted, mapped := map[*ir.Op]bool{}, map[*ir.Op]bool{}
	for _, op := range tflite.Operators(module) {
		reason, refused := t.fault(op, true)
		if t.device == EdgeTPU {
			reads := func(ops map[*ir.Op]bool) bool {
				return slices.ContainsFunc(op.Operands(), func(v *ir.Value) bool { return ops[v.Op()] })
			}
			if reason == "" && reads(tainted) {
				reason = "it comes after a layer that is on the CPU"
			}
			mapped[op], tainted[op] = reason == "", reason != "" && (reads(mapped) || reads(tainted))
		}
		if reason != "" {
			findings = append(findings, Finding{op.Loc.Name, tflite.OperatorName(op), refused, reason})
		}
	}
	return findings
}
