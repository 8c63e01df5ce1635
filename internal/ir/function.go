package ir

import "slices"

// ArgAttrs returns the attributes of a function's argument i.
func (op *Op) ArgAttrs(i int) DictAttr { return op.listedAttrs("arg_attrs", i) }

// ResultAttrs returns the attributes of a function's result i.
func (op *Op) ResultAttrs(i int) DictAttr { return op.listedAttrs("res_attrs", i) }

func (op *Op) listedAttrs(name string, i int) DictAttr {
	if list, _ := op.Attrs.Get(name).(ArrayAttr); i < len(list) {
		dict, _ := list[i].(DictAttr)
		return dict
	}
	return nil
}

// AttrsList returns the value of arg_attrs or res_attrs for the dictionaries: nil if they are all empty.
func AttrsList(dicts []DictAttr) Attr {
	if !slices.ContainsFunc(dicts, func(dict DictAttr) bool { return len(dict) > 0 }) {
		return nil
	}
	list := make(ArrayAttr, len(dicts))
	for i, dict := range dicts {
		list[i] = dict
	}
	return list
}
