package graph

import (
	"fmt"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/ir"
)

const deviceOfArg = "tf.device"

// inferResourceDevices puts the Identity of a handle on the resource's device, and tells callees the devices of their arguments.
func inferResourceDevices(module *ir.Op) (err error) {
	a := analyze(module)
	work := ir.Funcs(module)
	queued := map[*ir.Op]bool{}
	for _, fn := range work {
		queued[fn] = true
	}
	for i := 0; i < len(work) && err == nil; i++ {
		queued[work[i]] = false
		work[i].Walk(func(op *ir.Op) {
			if op.Is("tf.Identity") && op.Str("device") == "" {
				if device := a.device(op.Operand(0)); device != "" {
					op.SetAttr("device", ir.StringAttr(device))
				}
			}
			calls, _ := a.calls(op)
			for _, c := range calls {
				changed, conflict := a.passDevices(c)
				if conflict != nil && err == nil {
					err = &ir.Error{Loc: op.Loc, Err: conflict}
				} else if changed && !queued[c.fn] {
					work, queued[c.fn] = append(work, c.fn), true
				}
			}
		})
	}
	return err
}

// device returns where the resource behind a handle is, or "" if that is not known or v is no handle.
func (a *analysis) device(v *ir.Value) string {
	if !tf.IsResource(v.Type) {
		return ""
	}
	var devices []string
	for _, origin := range a.originsOf(v) {
		switch {
		case origin == nil:
			return ""
		case origin.Op() != nil:
			devices = appendNew(devices, origin.Op().Str("device"))
		default:
			device, _ := origin.Block().Parent().ArgAttrs(origin.Index()).Get(deviceOfArg).(ir.StringAttr)
			devices = appendNew(devices, string(device))
		}
	}
	if len(devices) != 1 {
		return ""
	}
	return devices[0]
}

func (a *analysis) passDevices(c call) (changed bool, err error) {
	attrs := make([]ir.DictAttr, len(c.args))
	for i, v := range c.args {
		attrs[i] = c.fn.ArgAttrs(i)
		known, _ := attrs[i].Get(deviceOfArg).(ir.StringAttr)
		if device := ir.StringAttr(a.device(v)); device != "" && known == "" {
			attrs[i], changed = attrs[i].With(deviceOfArg, device), true
		} else if device != "" && device != known {
			return false, fmt.Errorf("%s: argument %d of @%s is on both %s and %s", deviceConflict, i, c.fn.Symbol(), known, device)
		}
	}
	c.fn.SetAttr("arg_attrs", ir.AttrsList(attrs))
	return changed, nil
}

const deviceConflict = "Conflicting device assignment for resource"
