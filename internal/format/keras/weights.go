package keras

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/format/hdf5"
	"github.com/quern-ml/quern/tensor"
)

// store holds a layer's weights, and those of its built-in parts, in the order in which it made them.
type store struct{ tensors []*tensor.Tensor }

// parts lists the groups in which a .keras archive keeps the weights of a layer's built-in parts.
var parts = []string{"", "cell/", "query_dense/", "key_dense/", "gate_dense/", "value_dense/", "output_dense/"}

func (s *store) add(dataset *hdf5.Object, name string) {
	t, err := dataset.Tensor()
	if err != nil {
		fail.With("weight %s: %w", name, err)
	}
	if t.DType().IsFloat() {
		t = t.Convert(tensor.Float32)
	}
	s.tensors = append(s.tensors, t)
}

// attachGroups finds the weights in a .keras archive, where a layer's group is named for its class and its place
// among those of that class. A layer that two models share is stored with the first only.
func (l *layer) attachGroups(group *hdf5.Object, byName map[string]*store) {
	if group == nil {
		if l.weights = byName[l.class+"/"+l.name]; l.weights == nil {
			l.weights = &store{}
		}
	} else {
		l.weights = l.ownWeights(group)
		byName[l.class+"/"+l.name] = l.weights
	}
	counts, list := map[string]int{}, findAny(group, "layers", "_layer_checkpoint_dependencies", "_pipeline_layers", "cells")
	for i, inner := range l.layers {
		if keys := wrapped[l.class]; keys != nil {
			inner.attachGroups(findAny(group, keys[i][1], "layer"), byName)
		} else if !inner.isOp() {
			name := snakeCase(inner.class)
			if counts[name]++; counts[name] > 1 {
				name = fmt.Sprintf("%s_%d", name, counts[name]-1)
			}
			inner.attachGroups(findAny(list, name), byName)
		}
	}
}

func (l *layer) ownWeights(group *hdf5.Object) *store {
	s := &store{}
	for _, part := range parts {
		if part != "" && len(l.layers) > 0 {
			break
		}
		variables := findAny(group, part+"vars", "_"+part+"vars")
		for i := 0; ; i++ {
			dataset := findAny(variables, strconv.Itoa(i))
			if dataset == nil {
				break
			}
			s.add(dataset, fmt.Sprintf("%s%d of layer %q", part, i, l.name))
		}
	}
	return s
}

// findAny returns the first of the paths that exists, or nil. group may be nil.
func findAny(group *hdf5.Object, paths ...string) *hdf5.Object {
	for _, path := range paths {
		if group == nil {
			break
		} else if found := get(group.Find(path)); found != nil {
			return found
		}
	}
	return nil
}

var wordStarts = []*regexp.Regexp{regexp.MustCompile(`(.)([A-Z][a-z]+)`), regexp.MustCompile(`([a-z])([A-Z])`)}

func snakeCase(class string) string {
	class = strings.Replace(class, "GroupQuery", "GroupedQuery", 1) // it is exported under another name
	for _, start := range wordStarts {
		class = start.ReplaceAllString(class, "${1}_$2")
	}
	return strings.ToLower(class)
}

type namedWeight struct {
	name    string
	dataset *hdf5.Object
}

// namedWeights lists a layer's group in an .h5 file. A long list of names is split over numbered attributes.
func namedWeights(group *hdf5.Object) (weights []namedWeight) {
	if group == nil {
		return nil
	}
	names := get(group.Texts("weight_names"))
	for i := 0; ; i++ {
		more := get(group.Texts("weight_names" + strconv.Itoa(i)))
		if more == nil {
			break
		}
		names = append(names, more...)
	}
	for _, name := range names {
		dataset := get(group.Find(name))
		if dataset == nil {
			fail.With("weight %s is missing", name)
		}
		weights = append(weights, namedWeight{name, dataset})
	}
	return weights
}

// attachNamed shares out the weights of an .h5 file's layer. Those of an inner model come trainable ones first,
// so each goes to the layer that its name mentions.
func (l *layer) attachNamed(weights []namedWeight) {
	l.weights = &store{}
	switch {
	case l.isModel():
		owners := l.plainLayers()
		shares := map[*layer][]namedWeight{}
		for _, w := range weights {
			owner := ownerOf(w.name, owners)
			shares[owner] = append(shares[owner], w)
		}
		for _, owner := range owners {
			owner.attachNamed(shares[owner])
		}
	case len(l.layers) == 1 && l.class != "SpectralNormalization":
		l.layers[0].attachNamed(weights)
	case len(l.layers) > 1:
		share := len(weights) / len(l.layers)
		for i, inner := range l.layers {
			inner.attachNamed(weights[i*share : (i+1)*share])
		}
	default:
		for _, w := range weights {
			l.weights.add(w.dataset, w.name)
		}
	}
}

// plainLayers returns all the layers in a model and in its inner models.
func (l *layer) plainLayers() (plain []*layer) {
	if !l.isModel() {
		return []*layer{l}
	}
	for _, inner := range l.layers {
		plain = append(plain, inner.plainLayers()...)
	}
	return plain
}

// ownerOf picks the layer whose name comes first in a weight's path, and of those the longest.
func ownerOf(path string, candidates []*layer) (owner *layer) {
	first := len(path)
	for _, l := range candidates {
		if at := strings.Index("/"+path, "/"+l.name+"/"); at >= 0 && (at < first || at == first && len(l.name) > len(owner.name)) {
			owner, first = l, at
		}
	}
	if owner == nil {
		fail.With("weight %s belongs to no layer of its model", path)
	}
	return owner
}
