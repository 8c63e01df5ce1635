package tflite

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"io"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
)

const (
	runtimeEntry  = "min_runtime_version"
	locationEntry = "buffer_location"
)

// positionalEntries are the metadata that refer to tensors or operators by number, and so do not survive a rewrite.
var positionalEntries = []string{"model_control_dependencies", "OfflineMemoryAllocation", "debug_metadata"}

// WriteOptions adjust Encode.
type WriteOptions struct {
	// OffsetBuffers finds the weights by offset, as a file past 2 GB must, whatever its size.
	OffsetBuffers bool
	// KeepDuplicates gives every constant a buffer of its own.
	KeepDuplicates bool
}

// Write writes a module as a .tflite file. It streams the weights from where they are, and leaves the module as it was.
func Write(w io.Writer, module *ir.Op) error { return Encode(w, module, WriteOptions{}) }

// Encode is like Write, with options.
func Encode(out io.Writer, module *ir.Op, options WriteOptions) (err error) {
	defer fail.Into(&err)
	return collect(module, options).emit(out)
}

// CountOperators returns the number of operators that Write would write, with those that it adds.
func CountOperators(module *ir.Op) (count int, err error) {
	defer fail.Into(&err)
	for _, g := range collect(module, WriteOptions{KeepDuplicates: true}).graphs {
		count += len(g.operators)
	}
	return count, nil
}

func collect(module *ir.Op, options WriteOptions) *writer {
	w := &writer{
		WriteOptions: options, module: module, symbols: ir.Symbols(module), buffers: [][]byte{nil},
		seed: maphash.MakeSeed(), byHash: map[uint64]int{}, written: map[*ir.Op]int{}, active: map[*ir.Block]bool{},
	}
	for _, fn := range entryFunctions(module) {
		w.entry(fn)
	}
	return w
}

type writer struct {
	WriteOptions
	module  *ir.Op
	symbols map[string]*ir.Op

	graphs     []*subgraph
	opcodes    []opcode
	buffers    [][]byte
	signatures []signature
	runtime    Release

	seed    maphash.Seed
	byHash  map[uint64]int
	written map[*ir.Op]int     // each function's subgraph
	active  map[*ir.Block]bool // the bodies being written, to catch recursion
	visited int                // ops, counting each inlined copy
}

type opcode struct {
	code, version int
	custom        string
}

type entry struct {
	name  string
	index int
}

type signature struct {
	key             string
	graph           int
	inputs, outputs []entry
}

// entryFunctions returns main, and then the other public functions that are exported or that nothing refers to.
func entryFunctions(module *ir.Op) []*ir.Op {
	called := map[string]bool{}
	module.Walk(func(op *ir.Op) {
		for _, attr := range op.Attrs {
			if name, ok := attr.Value.(ir.SymbolAttr); ok {
				called[string(name)] = true
			}
		}
		if op.Is("tfl.call_once") {
			called[op.Str("session_init_function")] = true
		}
	})
	var entries []*ir.Op
	for _, fn := range ir.Funcs(module) {
		switch {
		case fn.Symbol() == "main":
			entries = slices.Insert(entries, 0, fn)
		case fn.Public() && (!called[fn.Symbol()] || len(tfl.SignatureKeys(fn)) > 0 && fn.Attr("tf.entry_function") != nil):
			entries = append(entries, fn)
		}
	}
	if entries == nil {
		fail.With("the module has no public function")
	}
	return entries
}

func (w *writer) entry(fn *ir.Op) {
	index := w.function(fn)
	g := w.graphs[index]
	aliases := func(ports []tfl.Port, tensors []int) (entries []entry) {
		for i, port := range ports {
			entries = append(entries, entry{cmp.Or(port.Key, port.Name, g.tensors[tensors[i]].name), tensors[i]})
		}
		return entries
	}
	for _, key := range tfl.SignatureKeys(fn) {
		w.signatures = append(w.signatures, signature{key, index, aliases(tfl.Inputs(fn), g.inputs), aliases(tfl.Outputs(fn), g.outputs)})
	}
}

func (w *writer) resolve(name string) *ir.Op {
	fn := w.symbols[name]
	if fn == nil || fn.Body() == nil {
		fail.With("calls @%s, which is not defined", name)
	}
	return fn
}

// function returns the index of the subgraph that holds fn.
func (w *writer) function(fn *ir.Op) int {
	if index, ok := w.written[fn]; ok {
		return index
	}
	w.written[fn] = len(w.graphs)
	g := w.newGraph(fn.Symbol())
	inputs, outputs := tfl.Inputs(fn), tfl.Outputs(fn)
	g.outputs = g.body(fn.Body(), g.declare(fn.Body().Args()))
	if len(inputs) != len(g.inputs) || len(outputs) != len(g.outputs) {
		fail.With("the type of @%s does not match its body", fn.Symbol())
	}
	for i, port := range inputs {
		t := g.tensors[g.inputs[i]]
		if t.name, t.named = cmp.Or(port.Name, t.name), true; len(port.Shape) == t.typ.Rank() {
			t.shape = port.Shape
		}
	}
	for i, port := range outputs {
		if t := g.tensors[g.outputs[i]]; !t.named {
			t.name, t.named = cmp.Or(port.Name, t.name), true
		}
	}
	return w.written[fn]
}

// buffer returns the index of a buffer that holds data. Most weights differ from their first bytes on, and are not hashed further.
func (w *writer) buffer(data []byte) int {
	const head = 1 << 10
	for _, part := range [...][]byte{data[:min(len(data), head)], data} {
		if w.KeepDuplicates {
			break
		}
		hash := maphash.Bytes(w.seed, part) + uint64(len(data))
		index, ok := w.byHash[hash]
		if !ok {
			w.byHash[hash] = len(w.buffers)
			break
		}
		if bytes.Equal(w.buffers[index], data) {
			return index
		}
	}
	w.buffers = append(w.buffers, data)
	return len(w.buffers) - 1
}

func (w *writer) opcode(code opcode) int {
	index := slices.Index(w.opcodes, code)
	if index < 0 {
		index, w.opcodes = len(w.opcodes), append(w.opcodes, code)
	}
	return index
}

// metadata gives each entry a buffer of its own, since other tools edit those in place.
func (w *writer) metadata(byOffset bool) []entry {
	var entries []entry
	add := func(name string, data []byte) {
		entries, w.buffers = append(entries, entry{name, len(w.buffers)}), append(w.buffers, data)
	}
	const runtimeSize = 16
	version := make([]byte, runtimeSize)
	if w.runtime > 0 {
		copy(version, w.runtime.String())
	}
	add(runtimeEntry, version)
	if byOffset {
		add(locationEntry, []byte("outside flatbuffers"))
	}
	kept, _ := w.module.Attr(MetadataAttr).(ir.DictAttr)
	for _, item := range kept {
		data, ok := item.Value.(ir.StringAttr)
		if ok && item.Name != runtimeEntry && item.Name != locationEntry && !slices.Contains(positionalEntries, item.Name) {
			add(item.Name, []byte(data))
		}
	}
	return entries
}
