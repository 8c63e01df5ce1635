package tflite

import (
	"bytes"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	flatbuffers "github.com/google/flatbuffers/go"
	"github.com/google/go-cmp/cmp"

	_ "github.com/quern-ml/quern/internal/dialect/stablehlo"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func parse(text string) *ir.Op { return must(ir.Parse("test.mlir", []byte(text))) }

func sample() *ir.Op { return parse(string(must(os.ReadFile("testdata/model.mlir")))) }

func encode(module *ir.Op, options WriteOptions) []byte {
	var file bytes.Buffer
	err := Encode(&file, module, options)
	return must(file.Bytes(), err)
}

func TestRoundTrip(t *testing.T) {
	const golden = "testdata/model.out"
	for _, options := range []WriteOptions{{}, {OffsetBuffers: true}, {KeepDuplicates: true}} {
		module := sample()
		before := module.String()
		read := must(Read(encode(module, options)))
		if module.String() != before {
			t.Error("writing changed the module")
		}
		if err := ir.Verify(read); err != nil {
			t.Error(err)
		}
		if os.Getenv("UPDATE") != "" {
			must(0, os.WriteFile(golden, []byte(read.String()), 0o666))
		}
		if diff := cmp.Diff(string(must(os.ReadFile(golden))), read.String()); diff != "" {
			t.Errorf("with %+v: %s", options, diff)
		}
		if again := must(Read(encode(read, options))); again.String() != read.String() {
			t.Errorf("with %+v, a second trip differs: %s", options, cmp.Diff(read.String(), again.String()))
		}
	}
}

func TestLayout(t *testing.T) {
	for _, options := range []WriteOptions{{}, {OffsetBuffers: true}} {
		data := encode(sample(), options)
		r := &reader{flatbuffer: newFlatbuffer(data)}
		model := r.tableAt(0)
		r.buffers = model.tables(modelBuffers)
		seen := map[string]bool{}
		for i, buffer := range r.buffers {
			_, start := buffer.view(bufferData, 1)
			start += uint64(buffer.scalar(bufferOffset, 8, 0))
			contents := string(r.buffer(i))
			if start%alignment != 0 || (i == 0) != (contents == "") || seen[contents] {
				t.Errorf("buffer %d at %d is misaligned, empty or a duplicate: %q", i, start, contents)
			}
			seen[contents] = true
		}
		entry := model.tables(modelMetadata)[0]
		if got := string(r.buffer(entry.int(entryIndex))); entry.string(entryName) != runtimeEntry || strings.TrimRight(got, "\x00") != "2.6.0" {
			t.Errorf("the runtime for variables is %q", got)
		}
		for _, code := range model.tables(modelOperatorCodes) {
			builtin, version := code.int(codeBuiltin), code.scalar(codeVersion, 4, 1)
			if want := max(map[string]int64{"conv_2d": 3}[builtins[builtin].name], 1); version != want || code.byte(codeOldBuiltin) != min(builtin, 127) {
				t.Errorf("%s has version %d and old code %d", builtins[builtin].name, version, code.byte(codeOldBuiltin))
			}
		}
	}
}

func TestWeightsAreViews(t *testing.T) {
	data := encode(sample(), WriteOptions{})
	module := must(Read(data))
	want := tensor.Of([]float32{1, 2, 3, 4})
	before, _, _ := bytes.Cut(data, want.Bytes())
	clear(data[len(before):][:4])
	if text := module.String(); !strings.Contains(text, "dense<[0.000000e+00, 2.000000e+00") {
		t.Error("a constant is a copy of the file's bytes")
	}
}

// TestEveryOption sends random options of every builtin through a file, and checks them against the dialect.
func TestEveryOption(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for code, b := range builtins {
		name := opNames[code]
		def := ir.Lookup(name)
		if name != "" && !def.Registered() {
			t.Errorf("%s is not declared", name)
		}
		if def.Dialect() != "tfl" || def.Regions != 0 || slices.Contains([]string{"custom", "call_once", "densify", "quantize", "reshape"}, b.name) {
			continue
		}
		attrs := ir.Attrs{}
		for _, f := range b.fields {
			value := slotValue{bits: random.Int64N(2), vector: tensor.Of([]int32{3, 5}).Bytes()}
			if f.size >= 4 && f.name != "reduce_function" {
				value.bits = random.Int64N(1 << 30)
			}
			if attr := f.read(&operatorReader{}, value); attr != nil && f.name != "kernel_type" {
				if attrs[f.name] = attr; def.Attr(f.name) == nil {
					t.Errorf("%s does not declare %s", name, f.name)
				}
			}
		}
		operands, _ := def.OperandCounts()
		results, _ := def.ResultCounts()
		types := func(n int) []ir.Type { return slices.Repeat([]ir.Type{ir.Tensor(ir.F32, 2)}, n) }
		module := ir.NewModule()
		body := ir.NewFunc(module, "main", types(operands), types(results)).Body()
		op := ir.AtEnd(body).Op(name, types(results), attrs, body.Args()...)
		ir.AtEnd(body).Op(ir.ReturnOp, nil, nil, op.Results()...)
		read := must(Read(encode(module, WriteOptions{})))
		if err := ir.Verify(read); err != nil {
			t.Error(err)
		}
		got := ir.Funcs(read)[0].Body().First()
		if got.SetAttr("kernel_type", nil); got.Name() != name || !ir.EqualAttr(got.Attrs, op.Attrs) {
			t.Errorf("wrote %v\nread  %v", op, got)
		}
	}
	for name := range features {
		if _, ok := codes["tfl."+name]; !ok {
			t.Errorf("%s has versions but is not a builtin", name)
		}
	}
}

func TestWriteErrors(t *testing.T) {
	for body, want := range map[string]string{
		`%y = "tf.Erf"(%x) : (T) -> T`:                                               "test.mlir:2:6: 'tf.Erf' op is not a TFLite builtin",
		`%y = func.call @main(%x) : (T) -> T`:                                        "is recursive",
		`%y = "tfl.add"(%x, %x) {fused_activation_function = "SWISH"} : (T, T) -> T`: `fused_activation_function "SWISH"`,
		`%z = "tfl.cast"(%x) : (T) -> tensor<1x1xf8E5M2>
		 %y = "tfl.cast"(%z) : (tensor<1x1xf8E5M2>) -> T`: "cannot hold: f8E5M2",
		`%s = arith.constant dense<1.0> : T
		 %y = "tfl.rnn"(%x, %x, %x, %x, %s) {fused_activation_function = "NONE"} : (T, T, T, T, T) -> T`: "state that is not zero",
	} {
		text := "func.func @main(%x: T) -> T {\n" + body + "\nreturn %y : T\n}"
		text = strings.NewReplacer("T)", "tensor<1x1xf32>)", "T,", "tensor<1x1xf32>,", " T\n", " tensor<1x1xf32>\n", " T {", " tensor<1x1xf32> {").Replace(text)
		var file bytes.Buffer
		if err := Write(&file, parse(text)); err == nil || !strings.Contains(err.Error(), want) || file.Len() > 0 {
			t.Errorf("got %v and %d bytes, want %q and none", err, file.Len(), want)
		}
	}
}

// oneConstant returns a file whose output is a tensor with the given fields and data.
func oneConstant(data []byte, fields func(e *encoder) []slot) []byte {
	e := &encoder{Builder: flatbuffers.NewBuilder(0)}
	one := func(slots ...slot) offset { return e.offsets([]offset{e.table(slots...)}) }
	tensors := one(append(fields(e), word(tensorBuffer, 1), reference(tensorName, e.CreateString("w")))...)
	e.FinishWithFileIdentifier(e.table(word(modelVersion, schemaVersion),
		reference(modelBuffers, e.offsets([]offset{e.table(), e.table(reference(bufferData, e.vector(data, 1)))})),
		reference(modelSubgraphs, one(reference(graphTensors, tensors), reference(graphOutputs, e.ints([]int{0})))),
	), []byte(identifier))
	return e.FinishedBytes()
}

// blockSparse returns a 2×4 matrix in 1×2 blocks, whose rows have blocks at the given columns.
func blockSparse(columns ...int) []byte {
	return oneConstant(tensor.Of([]float32{1, 2, 3, 4}).Bytes(), func(e *encoder) []slot {
		const int32s, uint8s = 1, 3
		levels := e.offsets([]offset{
			e.table(word(levelDenseSize, 2)),
			e.table(small(levelFormat, 1),
				small(levelSegments, uint8s), reference(levelSegments+1, e.table(reference(0, e.vector([]byte{0, 1, 2}, 1)))),
				small(levelIndices, int32s), reference(levelIndices+1, e.table(reference(0, e.ints(columns))))),
			e.table(word(levelDenseSize, 2)),
		})
		sparsity := e.table(reference(sparseOrder, e.ints([]int{0, 1, 2})), reference(sparseBlockMap, e.ints([]int{1})), reference(sparseLevels, levels))
		return []slot{reference(tensorShape, e.ints([]int{2, 4})), reference(tensorSparsity, sparsity)}
	})
}

func TestSparse(t *testing.T) {
	got := ir.Funcs(must(Read(blockSparse(1, 0))))[0].Body().First().Result(0).Const()
	if want := []float64{0, 0, 1, 2, 3, 4, 0, 0}; !slices.Equal(got.Floats(), want) {
		t.Errorf("got %v, want %v", got.Floats(), want)
	}
}

func TestReadErrors(t *testing.T) {
	shaped := func(shape []int, others func(e *encoder) slot) []byte {
		return oneConstant(make([]byte, 8), func(e *encoder) []slot {
			return []slot{reference(tensorShape, e.ints(shape)), small(tensorType, typeCode(ir.I8)), others(e)}
		})
	}
	plain := func(*encoder) slot { return truth(tensorHasRank, true) }
	scaled := func(scales ...float64) func(e *encoder) slot {
		return func(e *encoder) slot {
			return reference(tensorQuantization, e.table(reference(quantScale, e.floats(scales...)), reference(quantZero, e.vector(make([]byte, 8), 8))))
		}
	}
	for want, data := range map[string][]byte{
		"not a .tflite file":                        []byte("\x89PNG\r\n\x1a\n"),
		"truncated":                                 encode(sample(), WriteOptions{})[:200],
		`tensor "w": 8 bytes are too few`:           shaped([]int{3, 3}, plain),
		"negative extent":                           shaped([]int{-2, -4}, plain),
		"has 3 scales for an axis of extent 2":      shaped([]int{2, 4}, scaled(1, 2, 3)),
		"scale -1 and zero point 0 are not valid":   shaped([]int{8}, scaled(-1)),
		"over the memory limit":                     shaped([]int{1 << 30, 1 << 30, 1 << 30}, func(*encoder) slot { return truth(tensorIsVariable, true) }),
		"sparse index 2 is outside an axis of exte": blockSparse(0, 2),
	} {
		if _, err := Read(data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSharedTablesAreBounded(t *testing.T) {
	const count = 20_000
	e := &encoder{Builder: flatbuffers.NewBuilder(0)}
	graph := e.table(reference(graphTensors, e.offsets(slices.Repeat([]offset{e.table()}, count))))
	e.FinishWithFileIdentifier(e.table(word(modelVersion, schemaVersion),
		reference(modelSubgraphs, e.offsets(slices.Repeat([]offset{graph}, count)))), []byte(identifier))
	if _, err := Read(e.FinishedBytes()); err == nil || !strings.Contains(err.Error(), "too many times") {
		t.Errorf("got %v", err)
	}
}

func TestMetadata(t *testing.T) {
	e := &encoder{Builder: flatbuffers.NewBuilder(0)}
	one := func(slots ...slot) offset { return e.offsets([]offset{e.table(slots...)}) }
	normalization := e.table(reference(normalizationMean, e.floats(127.5)), reference(normalizationStd, e.floats(1, 2, 4)))
	e.FinishWithFileIdentifier(e.table(reference(metaSubgraphs, one(
		reference(metaInputs, one(reference(metaProcessUnits, one(small(unitOptions, normalizationOptions), reference(unitOptions+1, normalization))))),
		reference(metaOutputs, one(reference(metaFiles, one(reference(fileName, e.CreateString("labels.txt")), small(fileType, axisLabelsFile))))),
	))), []byte("M001"))
	module := sample()
	module.SetAttr(MetadataAttr, ir.Attrs{"TFLITE_METADATA": ir.StringAttr(e.FinishedBytes())}.Dict())
	inputs, outputs, err := Metadata(must(Read(encode(module, WriteOptions{}))))
	want := []TensorMetadata{{Mean: []float64{127.5}, Std: []float64{1, 2, 4}}, {Labels: []string{"cat", "dog"}}}
	if diff := cmp.Diff(want, append(inputs, outputs...)); diff != "" || err != nil {
		t.Error(diff, err)
	}
	if got := Labels("\ufeffcat \r\n\r\nhot dog\r\n\r\n"); !slices.Equal(got, []string{"cat", "", "hot dog"}) {
		t.Errorf("labels from Windows are %q", got)
	}
}

// FuzzRead also writes whatever it reads: neither may panic.
func FuzzRead(f *testing.F) {
	f.Add(encode(sample(), WriteOptions{}))
	f.Add(encode(sample(), WriteOptions{OffsetBuffers: true}))
	f.Add(blockSparse(1, 0))
	f.Fuzz(func(_ *testing.T, data []byte) {
		file, err := Decode(data, ReadOptions{MaxBytes: 1 << 20, Stats: true})
		if err != nil {
			return
		}
		_, _, _ = Metadata(file.Module)
		_ = Write(new(bytes.Buffer), file.Module)
		file.Respell()
	})
}
