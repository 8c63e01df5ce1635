package tfl

import (
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/tfexecutor"
	"github.com/quern-ml/quern/internal/ir"
)

var briefOps = strings.Fields("tfl.add tfl.sub tfl.mul tfl.div tfl.floor_div tfl.pow tfl.squared_difference " +
	"tfl.less tfl.less_equal tfl.greater tfl.greater_equal tfl.not_equal tfl.logical_and tfl.logical_or")

// withSyntax adds the custom form of the few ops that have one.
func withSyntax(def ir.OpDef) ir.OpDef {
	switch {
	case slices.Contains(briefOps, def.Name):
		def.Syntax = "<same-or-generic>"
	case def.Name == "tfl.lstm": // upstream gives it an empty region
		def.Regions = ir.AnyRegions
	case def.Name == "tfl.while":
		def.Traits |= ir.HoldsConstants
	case def.Name == "tfl.control_node":
		def.Results, def.Syntax = "outputs... control", "<node>"
		def.Hooks = ir.Hooks{"node": tfexecutor.IslandHook("controls", "tfl.yield", ir.Named("!tfl.control"))}
	}
	return def
}
