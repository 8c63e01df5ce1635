package savedmodel

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/format/graphdef"
	"github.com/quern-ml/quern/internal/format/wire"
	"github.com/quern-ml/quern/internal/ir"
)

const (
	signatureInputs, signatureOutputs = 1, 2

	infoName, infoType, infoShape = 1, 2, 3
)

const (
	defaultSignature = "serving_default"
	initSignature    = "__saved_model_init_op"
)

type signature struct {
	names           []string // the first is its own, the rest are those of its duplicates
	inputs, outputs []port
}

type port struct {
	key string
	graphdef.Feed
}

// signatures returns the chosen signatures, or all of them, with the default one first.
func (r *reader) signatures(chosen []string) (list []*signature) {
	defs := maps.Collect(r.meta.Entries(metaSignatures))
	maps.DeleteFunc(defs, func(name string, _ wire.Message) bool { return strings.HasPrefix(name, "__saved_model_") })
	all := slices.SortedFunc(maps.Keys(defs), naturally)
	if i := slices.Index(all, defaultSignature); i > 0 {
		all = slices.Concat(all[i:i+1], all[:i], all[i+1:])
	}
	if len(all) == 0 {
		fail.With("the model has no signature: save it with one, or name its input and output nodes")
	}
	if len(chosen) == 0 {
		chosen = all
	}
	seen := map[string]*signature{}
	for _, name := range chosen {
		def, ok := defs[name]
		if !ok {
			fail.With("there is no signature %q; the model has %s", name, strings.Join(all, ", "))
		}
		s := &signature{[]string{name}, ports(def, false), ports(def, true)}
		if key := r.fingerprint(s); seen[key] == nil {
			seen[key], list = s, append(list, s)
		} else if !slices.Contains(seen[key].names, name) {
			seen[key].names = append(seen[key].names, name)
		}
	}
	return list
}

func ports(def wire.Message, outputs bool) (list []port) {
	entries := def.Entries(signatureInputs)
	if outputs {
		entries = def.Entries(signatureOutputs)
	}
	for key, info := range entries {
		p := port{key, graphdef.Feed{Tensor: info.Get(infoName).String()}}
		if p.Tensor == "" {
			fail.With("%q is a sparse or ragged tensor, which a .tflite file cannot take or return", key)
		}
		if shape, number := info.Get(infoShape), info.Get(infoType).Int(); shape.Number != 0 && number != 0 {
			p.Type = graphdef.Shaped(shape.Data, graphdef.Elem(number))
		}
		list = append(list, p)
	}
	slices.SortFunc(list, func(a, b port) int { return naturally(a.key, b.key) })
	return list
}

// fingerprint is the same for two signatures that make the same call with the same arguments.
// Keras exports every model under two names in this way.
func (r *reader) fingerprint(s *signature) string {
	var text strings.Builder
	keys := map[string]string{}
	for _, in := range s.inputs {
		keys[strings.TrimSuffix(in.Tensor, ":0")] = "input " + in.key
		fmt.Fprintf(&text, "%q %v\n", in.key, []ir.Type{in.Type}[:min(in.Type.Rank()+1, 1)])
	}
	seen := map[*graphdef.Node]bool{}
	for _, out := range s.outputs {
		node := r.graph.Node(out.Tensor)
		if node == nil || !strings.HasSuffix(node.Op(), "PartitionedCall") {
			return s.names[0]
		}
		fmt.Fprintf(&text, "%q %d %v\n", out.key, graphdef.ParseEdge(out.Tensor).Index, seen[node])
		if fn := r.graph.Function(node.Attr("f").Func()); fn == nil || len(seen) > 0 && !seen[node] {
			return s.names[0]
		} else if !seen[node] {
			seen[node] = true
			text.WriteString(fn.Text())
			for _, input := range node.Inputs() {
				fmt.Fprintf(&text, "%q", cmp.Or(keys[input], input))
			}
		}
	}
	return text.String()
}

// naturally orders names with the numbers in them by value: x2 comes before x10.
func naturally(a, b string) int {
	for x, y := a, b; x != "" && y != ""; {
		m, n := digits(x), digits(y)
		if m == 0 || n == 0 {
			m, n = 1, 1
		}
		p, q := x[:m], y[:n]
		if m+n > 2 {
			p, q = strings.TrimLeft(p, "0"), strings.TrimLeft(q, "0")
		}
		if order := cmp.Or(cmp.Compare(len(p), len(q)), strings.Compare(p, q)); order != 0 {
			return order
		}
		x, y = x[m:], y[n:]
	}
	return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}

func digits(text string) int { return len(text) - len(strings.TrimLeft(text, "0123456789")) }
