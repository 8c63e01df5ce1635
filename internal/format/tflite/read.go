package tflite

import (
	"archive/zip"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"

	_ "github.com/quern-ml/quern/internal/dialect/std" // a module is made of functions
	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
)

// ReadOptions adjust Decode.
type ReadOptions struct {
	// MaxBytes bounds the memory of all the constants that must be unpacked. The default is 4 GB.
	MaxBytes int
	// Stats keeps the ranges that float tensors record, as quantfork.stats ops.
	Stats bool
	// ExternalConstants leaves constants in the file, as tfl.external_const ops.
	ExternalConstants bool
}

// File is a decoded .tflite file.
type File struct {
	Module *ir.Op
	// Names holds every tensor's name; an op's location has only that of its first result.
	Names map[*ir.Value]string
}

// Read returns the module that data holds. Its constants are views of data, which must not change.
func Read(data []byte) (*ir.Op, error) {
	file, err := Decode(data, ReadOptions{})
	return file.Module, err
}

// Decode is like Read, with options.
func Decode(data []byte, options ReadOptions) (_ File, err error) {
	if !Is(data) {
		return File{}, errors.New("not a .tflite file: it lacks the identifier " + identifier)
	}
	defer fail.Into(&err)
	options.MaxBytes = cmp.Or(options.MaxBytes, min(4<<30, math.MaxInt))
	r := &reader{flatbuffer: newFlatbuffer(data), ReadOptions: options, File: File{ir.NewModule(), map[*ir.Value]string{}}}
	r.model(r.tableAt(0))
	return r.File, RestoreStableHLO(r.Module)
}

type reader struct {
	*flatbuffer
	ReadOptions
	File
	buffers, operatorCodes []table
	funcs                  []*ir.Op
	calls                  []call
	unpacked               int
}

// call is a region that stands for a subgraph. It is filled once all the subgraphs are read.
type call struct {
	op       *ir.Op
	callee   *ir.Op
	captured []*ir.Value
}

func (r *reader) model(model table) {
	if version := model.int(modelVersion); version != schemaVersion {
		fail.With("the schema's version is %d, not %d", version, schemaVersion)
	}
	r.buffers, r.operatorCodes = model.tables(modelBuffers), model.tables(modelOperatorCodes)
	graphs := model.tables(modelSubgraphs)
	if len(graphs) == 0 {
		fail.With("the model has no subgraph")
	}
	names := uniqueNames{}
	for i, graph := range graphs {
		name := "main"
		if i > 0 {
			name = cmp.Or(graph.string(graphName), fmt.Sprint("fn_", i))
		}
		r.funcs = append(r.funcs, ir.NewFunc(r.Module, names.take(name), nil, nil))
	}
	signatures := make([][]table, len(graphs))
	for _, signature := range model.tables(modelSignatures) {
		index := signature.int(signatureGraph)
		signatures[index] = append(pick("subgraph", signatures, index), signature)
	}
	for i, graph := range graphs {
		r.graph(graph, i, signatures[i])
	}
	for _, c := range r.calls {
		r.fill(c)
	}
	r.Module.SetAttr("tfl.schema_version", ir.I32Attr(schemaVersion))
	if description := model.string(modelDescription); description != "" {
		r.Module.SetAttr(DescriptionAttr, ir.StringAttr(description))
	}
	r.metadata(model)
	r.attachedFiles()
}

// fill gives an op its next region. TFLite's own control flow calls the subgraph; a StableHLO op gets a copy of it,
// since what such a region computes is part of the op's meaning.
func (r *reader) fill(c call) {
	signature := c.callee.Signature()
	r.spend(len(signature.Inputs()) + len(signature.Results()))
	block, args := c.op.AddRegion().AddBlock(), c.captured
	if c.op.Is("tfl.if", "stablehlo.case") {
		if len(args) != len(signature.Inputs()) {
			fail.With("%s gives %d values to subgraph %q, which takes %d", c.op.Name(), len(args), c.callee.Symbol(), len(signature.Inputs()))
		}
	} else {
		for _, t := range signature.Inputs() {
			args = append(args, block.AddArg(t))
		}
	}
	b := ir.AtEnd(block)
	b.Loc = c.op.Loc
	terminator, body := "stablehlo.return", c.callee.Body()
	if c.op.Def.Dialect() == "tfl" {
		terminator = "tfl.yield"
	}
	if c.op.Is("tfl.if", "tfl.while", "stablehlo.case", "stablehlo.while") {
		results := b.Op("func.call", signature.Results(), ir.Attrs{"callee": ir.SymbolAttr(c.callee.Symbol())}, args...).Results()
		b.Op(terminator, nil, nil, results...)
		return
	}
	copies := ir.Mapping{}
	for i, arg := range body.Args() {
		copies[arg] = args[i]
	}
	for op := body.First(); op != body.Last(); op = op.Next() {
		if r.spend(64 + 8*(len(op.Operands())+len(op.Results()))); len(op.Regions()) > 0 || op == c.op {
			fail.With("the body of %s has control flow", c.op.Name())
		}
		b.Insert(op.Clone(copies))
	}
	end := b.Op(terminator, nil, nil)
	for _, v := range body.Last().Operands() {
		end.AddOperand(copies[v])
	}
}

func (r *reader) metadata(model table) {
	entries := ir.Attrs{}
	for _, entry := range model.tables(modelMetadata) {
		name := entry.string(entryName)
		if name == runtimeEntry || name == locationEntry {
			continue // these describe the encoding, and the writer makes its own
		}
		data := r.buffer(entry.int(entryIndex))
		r.spend(len(data))
		entries[name] = ir.StringAttr(data)
	}
	if len(entries) > 0 {
		r.Module.SetAttr(MetadataAttr, entries.Dict())
	}
}

func (r *reader) attachedFiles() {
	archive, err := zip.NewReader(bytes.NewReader(r.data), int64(len(r.data)))
	if err != nil {
		return // most models have none
	}
	files := ir.Attrs{}
	for _, file := range archive.File {
		r.spend(int(min(file.UncompressedSize64, math.MaxInt)))
		var data []byte
		contents, err := file.Open()
		if err == nil {
			data, err = io.ReadAll(contents)
		}
		if err != nil {
			fail.With("attached file %q: %w", file.Name, err)
		}
		files[file.Name] = ir.StringAttr(data)
	}
	if len(files) > 0 {
		r.Module.SetAttr(FilesAttr, files.Dict())
	}
}

func (r *reader) buffer(index int) []byte {
	if index == 0 && len(r.buffers) == 0 {
		return nil
	}
	buffer := pick("buffer", r.buffers, index)
	if offset := uint64(buffer.scalar(bufferOffset, 8, 0)); offset > 1 {
		return r.span(offset, uint64(buffer.scalar(bufferSize, 8, 0)))
	}
	data, _ := buffer.view(bufferData, 1)
	return data
}

// graphReader reads one subgraph.
type graphReader struct {
	*reader
	builder *ir.Builder
	tensors []table
	values  []*ir.Value // by tensor, once it is defined
	none    *ir.Value
}

func (r *reader) graph(graph table, index int, signatures []table) {
	fn := r.funcs[index]
	if index > 0 {
		defer fail.Wrap(func(err error) error { return fmt.Errorf("subgraph %q: %w", fn.Symbol(), err) })
	}
	g := &graphReader{reader: r, builder: ir.AtEnd(fn.Body()), tensors: graph.tables(graphTensors)}
	g.values = make([]*ir.Value, len(g.tensors))
	entry := index == 0 || len(signatures) > 0
	inputs, outputs := graph.ints(graphInputs), graph.ints(graphOutputs)
	for _, i := range inputs {
		t := pick("tensor", g.tensors, i)
		g.define(i, fn.Body().AddArg(g.tensorType(t, entry, true)))
	}
	for i, operator := range graph.tables(graphOperators) {
		g.operator(operator, i)
	}
	results := make([]*ir.Value, len(outputs))
	for i, output := range outputs {
		results[i] = g.value(output)
	}
	ir.AtEnd(fn.Body()).Op(ir.ReturnOp, nil, nil, results...)
	fn.SyncSignature()
	g.checkStates(fn)
	if !entry {
		fn.MakePrivate()
		return
	}
	var exported ir.ArrayAttr
	var first table
	for _, signature := range signatures {
		exported = append(exported, ir.StringAttr(signature.string(signatureKey)))
	}
	if exported != nil {
		first = signatures[0]
		fn.SetAttr("tf_saved_model.exported_names", exported)
	}
	ports := g.ports(inputs, first.tables(signatureInputs))
	for i, input := range inputs {
		ports[i].Shape = g.tensors[input].ints(tensorShape)
	}
	tfl.SetPorts(fn, ports, g.ports(outputs, first.tables(signatureOutputs)))
}

// checkStates refuses a state tensor that is also used elsewhere. TFLite updates it in place, which values cannot show.
func (g *graphReader) checkStates(fn *ir.Op) {
	for op := range fn.Body().Ops() {
		for _, i := range tfl.StateOperands(op) {
			if v := op.Operand(i); !v.IsNone() && v.OnlyUser() == nil {
				fail.With("tensor %q is the state of %s and has another use, which is not supported", g.Names[v], op.Name())
			}
		}
	}
}

func (g *graphReader) ports(tensors []int, aliases []table) []tfl.Port {
	keys := map[int][]string{}
	for _, alias := range aliases {
		index := alias.int(entryIndex)
		keys[index] = append(keys[index], alias.string(entryName))
	}
	ports := make([]tfl.Port, len(tensors))
	for i, index := range tensors {
		ports[i].Name = g.tensors[index].string(tensorName)
		if list := keys[index]; len(list) > 0 {
			ports[i].Key, keys[index] = list[0], list[1:]
		}
	}
	return ports
}

func (g *graphReader) define(index int, v *ir.Value) {
	t := g.tensors[index]
	g.values[index], g.Names[v] = v, t.string(tensorName)
	if !g.Stats || v.IsQuantized() {
		return
	}
	if stats := rangeOf(t.table(tensorQuantization)); stats != nil {
		g.values[index] = g.builder.Value(statsOp, v.Type, ir.Attrs{"layerStats": stats}, v)
	}
}

// value returns a tensor that is already defined, or else is a constant.
func (g *graphReader) value(index int) *ir.Value {
	if pick("tensor", g.values, index) == nil {
		v := g.constant(g.tensors[index])
		g.values[index], g.Names[v] = v, v.Op().Loc.Name
	}
	return g.values[index]
}

// uniqueNames hands out names, with a number after any that is taken.
type uniqueNames map[string]int

func (taken uniqueNames) take(name string) string {
	unique := name
	for taken[unique] > 0 {
		unique = fmt.Sprint(name, "_", taken[name])
		taken[name]++
	}
	taken[unique] = 1
	return unique
}
