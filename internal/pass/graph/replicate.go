package graph

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tfdevice"
	"github.com/quern-ml/quern/internal/ir"
)

const (
	replicatedInput   = "tf.TPUReplicatedInput"
	replicatedOutput  = "tf.TPUReplicatedOutput"
	partitionedInput  = "tf.TPUPartitionedInputV2"
	partitionedOutput = "tf.TPUPartitionedOutputV2"
)

// replication is the work of wrapping one cluster in a replicate op.
type replication struct {
	cluster            *ir.Op
	n, cores           int
	replicated, packed []*ir.Op // the inputs
	partitioned        []*ir.Op // the inputs that are joined from one part for each core
	returned           []*ir.Value
	outputs            [][]*ir.Value // what each returned value replaces, by replica
	spent              []*ir.Op
}

// replicate wraps a cluster of several replicas in an op that takes over its replicated inputs and outputs.
func replicate(cluster *ir.Op) error {
	r := replication{cluster: cluster, n: cluster.Int("num_replicas"), cores: max(cluster.Int("num_cores_per_replica"), 1)}
	if cluster.SetAttr("num_replicas", nil); r.n < 1 || r.n > tfdevice.MaxReplicas {
		return cluster.Errorf("requires 'num_replicas' int attribute to be at least 1 and at most %d", tfdevice.MaxReplicas)
	}
	for _, result := range cluster.Results() {
		for _, output := range result.UsersNamed(replicatedOutput) {
			bypassIdentitiesBeforePartitions(output)
		}
	}
	if r.n == 1 {
		return nil
	}
	if err := r.findInputs(); err != nil {
		return err
	}
	for _, result := range cluster.Results() {
		if err := r.findOutputs(result); err != nil {
			return err
		}
	}
	r.wrap()
	return nil
}

func bypassIdentitiesBeforePartitions(output *ir.Op) {
	for _, result := range output.Results() {
		for _, identity := range result.UsersNamed("tf.Identity") {
			if identity.Result(0).OnlyUser().Is(partitionedOutput) {
				identity.Replace(result)
			}
		}
	}
}

func (r *replication) findInputs() error {
	var inputs []*ir.Op
	seen := map[*ir.Op]bool{}
	for _, v := range r.cluster.Captured() {
		sources := []*ir.Value{v}
		if op := v.From(partitionedInput); op != nil {
			if !op.Bool("is_packed") && len(op.Operands()) != r.cores {
				return op.Errorf("requires %d operands but found %d", r.cores, len(op.Operands()))
			}
			sources, r.partitioned = op.Operands(), append(r.partitioned, op)
		}
		for _, source := range sources {
			if op := source.From(replicatedInput); op != nil && !seen[op] {
				inputs, seen[op] = append(inputs, op), true
			}
		}
	}
	for _, op := range inputs {
		want := r.n
		if op.Bool("is_packed") {
			want, r.packed = 1, append(r.packed, op)
		} else {
			r.replicated = append(r.replicated, op)
		}
		if len(op.Operands()) != want {
			return op.Errorf("requires %d operands", want)
		}
	}
	return nil
}

// findOutputs works out what a result of the cluster gives: itself, and its parts if each replica's copy is split among cores.
func (r *replication) findOutputs(result *ir.Value) error {
	outputs := result.UsersNamed(replicatedOutput)
	whole := len(outputs) < len(result.Uses())
	var wholes []*ir.Op
	for _, output := range outputs {
		if len(output.Results()) != r.n {
			return output.Errorf("requires %d results", r.n)
		}
		var splits []*ir.Op
		for _, v := range output.Results() {
			if split := v.OnlyUser(); split.Is(partitionedOutput) {
				splits = append(splits, split)
			}
		}
		if len(splits) == 0 {
			whole, wholes = true, append(wholes, output)
		} else if err := r.addParts(result, splits); err != nil {
			return err
		}
		r.spent = append(r.spent, output)
	}
	if whole {
		// An op that takes the result as it is gets the first replica's.
		copies := []*ir.Value{result}
		for _, output := range wholes {
			copies = append(copies, output.Results()...)
		}
		r.returned, r.outputs = append(r.returned, result), append(r.outputs, copies)
	}
	return nil
}

func (r *replication) addParts(result *ir.Value, splits []*ir.Op) error {
	if len(splits) != r.n {
		return splits[0].Errorf("expected zero or %d 'TPUPartitionedOutput' op(s), instead got %d", r.n, len(splits))
	}
	for _, split := range splits {
		if len(split.Results()) != r.cores {
			return split.Errorf("requires %d results but found %d", r.cores, len(split.Results()))
		}
	}
	inner := splits[0].Clone(ir.Mapping{splits[0].Operand(0): result})
	for core, part := range inner.Results() {
		var parts []*ir.Value
		for _, split := range splits {
			parts = append(parts, split.Result(core))
		}
		r.returned, r.outputs = append(r.returned, part), append(r.outputs, parts)
	}
	r.spent = append(r.spent, splits...)
	return nil
}

func (r *replication) wrap() {
	inputs := slices.Concat(r.replicated, r.packed)
	var replicated [][]*ir.Value
	var packed []*ir.Value
	var types []ir.Type
	var mirrored []int
	for i, op := range inputs {
		if types = append(types, op.Result(0).Type); i < len(r.replicated) {
			replicated = append(replicated, op.Operands())
		} else {
			packed = append(packed, op.Operand(0))
		}
		if op.Bool("is_mirrored_variable") {
			mirrored = append(mirrored, i)
		}
	}
	outer := tfdevice.NewReplicate(ir.Before(r.cluster), r.n, replicated, packed, types, ir.TypesOf(r.returned))
	if mirrored != nil {
		outer.SetAttr("_mirrored_variable_indices", ir.IntArray(ir.I64, mirrored...))
	}
	r.fill(outer, inputs)
	for i, replaced := range r.outputs {
		for k, v := range replaced {
			replica := v.Index()
			if v == r.returned[i] {
				replica = 0
			} else if v.From(partitionedOutput) != nil {
				replica = k
			}
			v.ReplaceUsesIf(outer.Result(i*r.n+replica), func(use ir.Use) bool { return !use.Op.Within(outer) })
		}
	}
	for _, op := range r.spent {
		op.Erase()
	}
	for _, op := range r.partitioned {
		if !op.Used() {
			op.Erase()
		}
	}
}

// fill moves the cluster into the replicate op, between the ops that join its inputs and those that split its results.
func (r *replication) fill(outer *ir.Op, inputs []*ir.Op) {
	body, inside := outer.Body(), ir.Mapping{}
	for i, op := range inputs {
		inside[op.Result(0)] = body.Arg(i)
	}
	for _, op := range r.partitioned {
		body.Append(op.Clone(inside))
	}
	body.Append(r.cluster)
	r.cluster.Remap(inside)
	for _, v := range r.returned {
		if v.Block() == nil {
			body.Append(v.Op())
		}
	}
	body.Append(ir.NewOp(tfdevice.Return, outer.Loc, r.returned, nil, nil))
}
