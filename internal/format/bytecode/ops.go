package bytecode

import (
	"slices"

	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
)

// The bits that say which parts an op has.
const (
	hasAttrs = 1 << iota
	hasResults
	hasOperands
	hasSuccessors
	hasRegions
	hasUseOrders
	hasProperties
)

// numbering is the range of value numbers that a region has yet to give out.
type numbering struct{ next, end int }

func (r *reader) define(s *stream, ids *numbering, v *ir.Value) {
	if ids.next == ids.end {
		s.damaged("a region has more values than it declares")
	}
	r.values[ids.next] = v
	ids.next++
}

func (r *reader) regions(s *stream, op *ir.Op) {
	count, isolated := s.flagged()
	if isolated {
		defer func(outer []*ir.Value) { r.values = outer }(r.values)
		if r.values = nil; r.version >= withRegionSections {
			_, body := s.section()
			s = &body
		}
	}
	r.descend()
	for range s.bounded(count) {
		region, blocks := op.AddRegion(), s.count()
		if blocks == 0 {
			continue
		}
		outer, own := len(r.values), s.count()
		r.spend(own)
		r.values = append(r.values, make([]*ir.Value, own)...)
		ids := numbering{outer, outer + own}
		for range blocks {
			r.block(s, region.AddBlock(), &ids)
		}
		r.values = r.values[:outer]
	}
	r.depth--
}

func (r *reader) block(s *stream, b *ir.Block, ids *numbering) {
	ops, hasArgs := s.flagged()
	if hasArgs {
		names := make([]string, s.count())
		for i := range names {
			index, located := s.uint(), true
			if r.version >= withOptionalArgLocations {
				index, located = index>>1, index&1 != 0
			}
			if r.define(s, ids, b.AddArg(r.typeAt(s, index))); located {
				names[i] = r.location(s).Name
			}
		}
		nameArgs(b.Parent(), names)
		if r.version >= withUseOrders && s.byte() != 0 {
			skipUseOrders(s, len(b.Args()))
		}
	}
	for range s.bounded(ops) {
		r.op(s, b, ids)
	}
}

// nameArgs keeps the names that JAX gives a public function's arguments in their locations.
func nameArgs(fn *ir.Op, names []string) {
	if !fn.Is(ir.FuncOp) || !fn.Public() {
		return
	}
	attrs := make([]ir.DictAttr, len(names))
	for i, name := range names {
		if attrs[i] = fn.ArgAttrs(i); name != "" {
			attrs[i] = attrs[i].With("jax.arg_info", ir.StringAttr(name))
		}
	}
	fn.SetAttr("arg_attrs", ir.AttrsList(attrs))
}

func skipUseOrders(s *stream, values int) {
	ordered := 1
	if values > 1 {
		ordered = s.count()
	}
	for range ordered {
		if values > 1 {
			s.uint()
		}
		size, _ := s.flagged()
		for range s.bounded(size) {
			s.uint()
		}
	}
}

func (r *reader) op(s *stream, b *ir.Block, ids *numbering) {
	stored, parts, loc := at(s, "op name", r.opNames, s.uint()), s.byte(), r.location(s)
	name, attrs := currentName(stored, b), ir.Attrs{}
	if parts&hasAttrs != 0 {
		dict, _ := r.attr(s).(ir.DictAttr)
		for _, attr := range dict {
			attrs[attr.Name] = attr.Value
		}
	}
	if parts&hasProperties != 0 {
		r.readProperties(at(s, "property", r.properties, s.uint()), stored, name, attrs)
	}
	var results []ir.Type
	if parts&hasResults != 0 {
		results = r.typeList(s)
	}
	var operands []*ir.Value
	if parts&hasOperands != 0 {
		operands = list(s, func() *ir.Value { return at(s, "value", r.values, s.uint()) })
	}
	if parts&hasSuccessors != 0 || slices.Contains(operands, nil) {
		s.damaged("%s branches, or uses a value ahead of its definition", stored)
	}
	if parts&hasUseOrders != 0 {
		skipUseOrders(s, len(results))
	}
	r.upgrade(ir.Lookup(name), attrs)
	op := ir.NewOp(name, loc, operands, results, attrs.Dict())
	values := op.Results()
	if name != transparent {
		b.Append(op)
	} else if values = operands; len(operands) != len(results) || parts&hasRegions != 0 {
		fail.With("%s is not supported", stored)
	} else {
		op.Erase()
	}
	for _, v := range values {
		r.define(s, ids, v)
	}
	if parts&hasRegions != 0 {
		r.regions(s, op)
	}
}

func (r *reader) readProperties(s stream, stored, name string, attrs ir.Attrs) {
	switch name {
	case transparent:
		return
	case ir.ModuleOp:
		for _, optional := range []string{"sym_name", "sym_visibility"} {
			if index, present := s.flagged(); present {
				attrs[optional] = r.attrAt(&s, index)
			}
		}
	default:
		for _, required := range propertyNames(stored, name) {
			attrs[required] = r.attr(&s)
		}
	}
	if len(s.data) > 0 {
		fail.With("%s has attributes that are not known: export the model for an older version of StableHLO", stored)
	}
}
