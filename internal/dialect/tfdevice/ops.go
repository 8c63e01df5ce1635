// Package tfdevice declares the dialect that places and replicates TensorFlow ops on devices.
package tfdevice

import (
	"errors"
	"fmt"
	"slices"

	"github.com/quern-ml/quern/internal/ir"
)

// The ops.
const (
	Launch          = "tf_device.launch"
	LaunchFunc      = "tf_device.launch_func"
	Cluster         = "tf_device.cluster"
	ClusterFunc     = "tf_device.cluster_func"
	Replicate       = "tf_device.replicate"
	ParallelExecute = "tf_device.parallel_execute"
	Return          = "tf_device.return"
)

func init() {
	ir.Register(
		ir.OpDef{Name: Launch, Results: "results...", Regions: 1, Traits: ir.Transparent, Attrs: []ir.AttrDef{{Name: "device"}}, Verify: verifyReturns},
		ir.OpDef{Name: Cluster, Results: "results...", Regions: 1, Traits: ir.Transparent, Attrs: []ir.AttrDef{{Name: "policy", Optional: true}}},
		ir.OpDef{Name: ParallelExecute, Results: "execute_outputs...", Regions: ir.AnyRegions, Traits: ir.Transparent, Verify: verifyReturns},
		ir.OpDef{Name: LaunchFunc, Operands: "operands...", Results: "results...", Attrs: ir.DeclareAttrs("device func", nil)},
		ir.OpDef{Name: ClusterFunc, Operands: "operands...", Results: "results...", Attrs: []ir.AttrDef{{Name: "func"}}},
		ir.OpDef{Name: Return, Operands: "results...", Traits: ir.Pure | ir.Terminator, Syntax: "<attrs>{{ $results : <types>}}"},
		ir.OpDef{
			Name: Replicate, Operands: "replicated_inputs... packed_inputs...", Results: "replicated_outputs...", Regions: 1, Traits: ir.Transparent,
			Attrs:  []ir.AttrDef{{Name: "n"}, {Name: "devices", Optional: true}, {Name: segmentSizes, Optional: true}},
			Syntax: "<replicate>", Hooks: ir.Hooks{"replicate": replicateHook}, Verify: verifyReplicate,
		},
		ir.OpDef{
			Name: "tf_device.remote_run", Operands: "callee_args...", Results: "results...", Attrs: ir.DeclareAttrs("host callee", nil),
			Syntax: " $host:quoted $callee:symbol($callee_args)<attrs> : <functional>",
		},
		ir.OpDef{
			Name: "tf_device.send", Operands: "value", Attrs: ir.DeclareAttrs("key dst_host", nil),
			Syntax: " $value $key:quoted $dst_host:quoted<attrs> : <types>",
		},
		ir.OpDef{
			Name: "tf_device.receive", Results: "result", Attrs: ir.DeclareAttrs("key src_host", nil),
			Syntax: " $key:quoted $src_host:quoted<attrs> : <results>",
		},
	)
}

// returned lists the types that op's regions return, one region after another.
func returned(op *ir.Op) ([]ir.Type, error) {
	var types []ir.Type
	for _, region := range op.Regions() {
		if len(region.Blocks()) != 1 || !region.Entry().Last().Is(Return) {
			return nil, errors.New("expects each region to be one block that ends with 'tf_device.return'")
		}
		types = append(types, ir.TypesOf(region.Entry().Last().Operands())...)
	}
	return types, nil
}

func verifyReturns(op *ir.Op) error {
	types, err := returned(op)
	if err == nil && len(types) != len(op.Results()) {
		return fmt.Errorf("has %d results, but its regions return %d", len(op.Results()), len(types))
	}
	if err == nil && op.Is(ParallelExecute) && !slices.Equal(types, ir.TypesOf(op.Results())) {
		return errors.New("output types must be a concatenated list of output types for each regions")
	}
	return err
}
