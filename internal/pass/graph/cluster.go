package graph

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/tfdevice"
	"github.com/quern-ml/quern/internal/dialect/tfexecutor"
	"github.com/quern-ml/quern/internal/ir"
)

const (
	clusterName   = "_replication_info"
	clusterDevice = "_xla_compile_device_type"
)

// formClusters gathers the ops that are marked for one TPU computation into a cluster, which it replicates as their metadata says.
func formClusters(module *ir.Op) error {
	// A constant may be shared among clusters and the host, so it belongs to none.
	for _, constant := range module.Find("tf.Const") {
		removeAttrs(constant, clusterName, clusterDevice)
	}
	// Every order is worked out first, since forming clusters outdates the analysis.
	a := analyze(module)
	var blocks []*ir.Block
	var orders []map[*ir.Op][]*ir.Op
	for _, holder := range module.Find(ir.FuncOp, tfexecutor.Island) {
		for _, b := range holder.Region(0).Blocks() {
			blocks, orders = append(blocks, b), append(orders, order(b.Leading(), a.effects))
		}
	}
	for i, b := range blocks {
		if err := formClustersIn(b, orders[i]); err != nil {
			return err
		}
	}
	for _, op := range module.Find("tf.TPUReplicatedInput", "tf.TPUReplicatedOutput") {
		if !op.Used() {
			op.Erase()
		} else if len(op.Operands()) == 1 && len(op.Results()) == 1 {
			op.Replace(op.Operand(0))
		}
	}
	return nil
}

func formClustersIn(b *ir.Block, before map[*ir.Op][]*ir.Op) error {
	metadata, err := takeMetadata(b)
	if err != nil {
		return err
	}
	names, members, err := clusterMembers(b)
	if err != nil {
		return err
	}
	for _, name := range names {
		attrs, ok := metadata[name]
		if !ok {
			b.Parent().Warnf("TPUReplicateMetadata for associated '%s' attribute '%s' is missing", clusterName, name)
			continue
		}
		cluster := formCluster(members[name], before)
		cluster.Attrs = attrs
		if err := replicate(cluster); err != nil {
			return err
		}
	}
	return nil
}

// takeMetadata erases a block's metadata ops, and returns their attributes by cluster.
func takeMetadata(b *ir.Block) (map[string]ir.DictAttr, error) {
	metadata := map[string]ir.DictAttr{}
	for op := range b.Ops() {
		if !op.Is("tf.TPUReplicateMetadata") {
			continue
		}
		name := op.Str(clusterName)
		switch {
		case op.Attr("num_replicas") == nil:
			return nil, op.Errorf("requires attribute 'num_replicas'")
		case name == "":
			return nil, op.Errorf("requires '%s' string attribute", clusterName)
		case metadata[name] != nil:
			return nil, op.Errorf("multiple TPUReplicateMetadata ops with the same '%s' attribute '%s' found", clusterName, name)
		}
		metadata[name] = op.Attrs.With("name", nil)
		op.Erase()
	}
	return metadata, nil
}

func clusterMembers(b *ir.Block) (names []string, members map[string][]*ir.Op, err error) {
	members = map[string][]*ir.Op{}
	var devices []string
	for op := range b.Ops() {
		name, device := op.Str(clusterName), op.Str(clusterDevice)
		switch named, compiled := op.Attr(clusterName) != nil, op.Attr(clusterDevice) != nil; {
		case !slices.Contains([]string{"", "TPU", "GPU", "CPU"}, device):
			return nil, nil, op.Errorf("has invalid '%s' value '%s'", clusterDevice, device)
		case !named && device != "TPU":
			continue
		case named != compiled:
			return nil, nil, op.Errorf("is expected to have either both or none of '%s' and '%s' attributes", clusterName, clusterDevice)
		case name == "":
			return nil, nil, op.Errorf("has an empty '%s' attribute", clusterName)
		}
		if members[name] == nil {
			names = append(names, name)
		}
		members[name], devices = append(members[name], op), appendNew(devices, device)
	}
	if slices.Sort(devices); len(devices) > 1 {
		err = &ir.Error{Loc: b.Parent().Loc, Err: fmt.Errorf("found different '%s' attribute values (%s) in same block which is not supported", clusterDevice, strings.Join(devices, ","))}
	}
	return names, members, err
}

// formCluster puts the members in a cluster where the last one is, and moves behind it the ops in between that depend on them.
func formCluster(members []*ir.Op, before map[*ir.Op][]*ir.Op) *ir.Op {
	followers := followersOf(members, before)
	cluster := enclose(members, tfdevice.Cluster, tfdevice.Return)
	for _, op := range slices.Backward(followers) {
		op.MoveAfter(cluster)
	}
	cluster.Walk(func(op *ir.Op) {
		if removeAttrs(op, clusterName, clusterDevice); !strings.Contains(op.Str("device"), "TPU_REPLICATED_CORE") {
			removeAttrs(op, "device")
		}
	})
	return cluster
}

// followersOf returns the ops among the members that must run after them. One that a member also depends on is reported, and stays.
func followersOf(members []*ir.Op, before map[*ir.Op][]*ir.Op) (followers []*ir.Op) {
	b := members[0].Block()
	needs := func(op *ir.Op) (earlier []*ir.Op) {
		op.Walk(func(inner *ir.Op) {
			for _, other := range before[inner] {
				earlier = append(earlier, b.Holder(other))
			}
			for _, v := range inner.Operands() {
				earlier = append(earlier, b.Holder(v.Op()))
			}
		})
		return earlier
	}
	member, later, needed := map[*ir.Op]bool{}, map[*ir.Op]bool{}, map[*ir.Op]bool{}
	for _, op := range members {
		member[op], later[op] = true, true
	}
	for op := members[len(members)-1]; op != members[0]; op = op.Prev() {
		if member[op] || needed[op] {
			for _, earlier := range needs(op) {
				needed[earlier] = true
			}
		}
	}
	for op := members[0]; op != members[len(members)-1]; op = op.Next() {
		switch {
		case member[op], !slices.ContainsFunc(needs(op), func(earlier *ir.Op) bool { return later[earlier] }):
		case needed[op]:
			op.Warnf("Op has cyclic dependency with a compilation cluster: '%s' must run both after and before it", op.Name())
		default:
			followers, later[op] = append(followers, op), true
		}
	}
	return followers
}
