package tflite

import (
	"fmt"
	"slices"
	"strings"

	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
)

// Description is what Describe records of one input or output. Where it is silent, what the metadata said stays.
type Description struct {
	TensorMetadata
	Name string
	// Was is the tensor's place in the existing metadata, or -1.
	Was int
	// Channels is 1 for a grey image, 3 for a colour one, and otherwise 0.
	Channels int
}

// The slots and codes that only Describe uses.
const (
	metaParserVersion                = 7
	metaName, metaContent            = 0, 3
	contentProperties                = 0 // a union
	featureContent, imageContent     = 1, 2
	colourSpace, rgbSpace, greySpace = 0, 1, 2
)

// Describe writes a model's TFLITE_METADATA with one entry for each input and output of its first subgraph.
func Describe(module *ir.Op, inputs, outputs []Description) (err error) {
	defer fail.Into(&err)
	defer fail.Wrap(func(err error) error { return fmt.Errorf("metadata: %w", err) })
	d := describer{encoder: &encoder{Builder: flatbuffers.NewBuilder(1 << 10)}}
	d.files, _ = module.Attr(FilesAttr).(ir.DictAttr)
	var model, graph table
	if old := metadataOf(module); old != nil {
		// The old buffer goes in whole and the new tables point into it, which keeps the fields that we do not know.
		d.Prep(alignment, len(old))
		for _, b := range slices.Backward(old) {
			d.PlaceByte(b)
		}
		d.oldStart, model = d.Offset(), newFlatbuffer(old).tableAt(0)
	}
	graphs := model.tables(metaSubgraphs)
	if len(graphs) > 0 {
		graph, graphs = graphs[0], graphs[1:]
	}
	first := d.amend(graph, reference(metaInputs, d.tensors(graph.tables(metaInputs), inputs)),
		reference(metaOutputs, d.tensors(graph.tables(metaOutputs), outputs)))
	fields := []slot{reference(metaSubgraphs, d.list(first, graphs))}
	if !model.present() {
		fields = append(fields, reference(metaParserVersion, d.CreateString("1.0.0")))
	}
	d.FinishWithFileIdentifier(d.amend(model, fields...), []byte(metadataIdentifier))
	entries, _ := module.Attr(MetadataAttr).(ir.DictAttr)
	module.SetAttr(MetadataAttr, entries.With(metadataEntry, ir.StringAttr(d.FinishedBytes())))
	if len(d.files) > 0 {
		module.SetAttr(FilesAttr, d.files)
	}
	return nil
}

type describer struct {
	*encoder
	oldStart offset
	files    ir.DictAttr
}

// kept returns the offset of what is at a position in the old buffer.
func (d *describer) kept(old *flatbuffer, position uint64) offset {
	old.span(position, 4)
	return d.oldStart - offset(position)
}

// amend copies a table whose fields are all references, with some of them replaced.
func (d *describer) amend(old table, fields ...slot) offset {
	for i := range maxSlots {
		if at := old.field(i); at != 0 && !slices.ContainsFunc(fields, func(s slot) bool { return s.index == i }) {
			fields = append(fields, reference(i, d.kept(old.flatbuffer, at+old.uint32(at))))
		}
	}
	return d.table(fields...)
}

func (d *describer) list(first offset, rest []table) offset {
	items := []offset{first}
	for _, t := range rest {
		items = append(items, d.kept(t.flatbuffer, t.start))
	}
	return d.offsets(items)
}

func (d *describer) tensors(old []table, descriptions []Description) offset {
	return each(d.encoder, descriptions, func(t Description) offset {
		if t.Was >= 0 && t.Was < len(old) {
			return d.amend(old[t.Was], d.changes(old[t.Was], t)...)
		}
		return d.table(append(d.changes(table{}, t), reference(metaName, d.CreateString(t.Name)), reference(metaContent, d.content(t.Channels)))...)
	})
}

func (d *describer) content(channels int) offset {
	kind, properties := featureContent, []slot(nil)
	if space := map[int]int{1: greySpace, 3: rgbSpace}[channels]; space != 0 {
		kind, properties = imageContent, []slot{small(colourSpace, space)}
	}
	return d.table(reference(contentProperties+1, d.table(properties...)), small(contentProperties, kind))
}

func (d *describer) changes(old table, t Description) (fields []slot) {
	if t.Std != nil {
		options := d.table(reference(normalizationMean, d.floats(t.Mean...)), reference(normalizationStd, d.floats(t.Std...)))
		unit := d.table(reference(unitOptions+1, options), small(unitOptions, normalizationOptions))
		others := slices.DeleteFunc(old.tables(metaProcessUnits), func(u table) bool { return u.byte(unitOptions) == normalizationOptions })
		fields = append(fields, reference(metaProcessUnits, d.list(unit, others)))
	}
	if t.Labels != nil {
		// The first label file is the default one, and the others are its translations.
		kind, others := axisLabelsFile, old.tables(metaFiles)
		if i := slices.IndexFunc(others, isLabelFile); i >= 0 {
			kind, others = others[i].byte(fileType), slices.Delete(slices.Clone(others), i, i+1)
		}
		name := d.attach(ir.StringAttr(strings.Join(t.Labels, "\n") + "\n"))
		file := d.table(reference(fileName, d.CreateString(name)), small(fileType, kind))
		fields = append(fields, reference(metaFiles, d.list(file, others)))
	}
	return fields
}

// attach returns the name of a file with the given text. It replaces no file, since another tensor may refer to it.
func (d *describer) attach(text ir.StringAttr) string {
	name := "labels.txt"
	for n := 2; d.files.Get(name) != nil && d.files.Get(name) != ir.Attr(text); n++ {
		name = fmt.Sprintf("labels_%d.txt", n)
	}
	d.files = d.files.With(name, text)
	return name
}
