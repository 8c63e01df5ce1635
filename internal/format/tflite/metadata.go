package tflite

import (
	"fmt"
	"strings"

	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
)

// TensorMetadata is what a model's metadata says of one input or output.
type TensorMetadata struct {
	Mean, Std []float64 // an input is (value − Mean) / Std
	Labels    []string
}

// The slots of the metadata schema's fields that we use.
const (
	metaSubgraphs                     = 3
	metaInputs, metaOutputs           = 2, 3
	metaProcessUnits, metaFiles       = 4, 6
	unitOptions, normalizationOptions = 0, 1 // a union, and the type that we want
	normalizationMean                 = 0
	normalizationStd                  = 1
	fileName, fileType                = 0, 2
	axisLabelsFile, valueLabelsFile   = 2, 3
)

const metadataEntry, metadataIdentifier = "TFLITE_METADATA", "M001"

func metadataOf(module *ir.Op) []byte {
	entries, _ := module.Attr(MetadataAttr).(ir.DictAttr)
	data, _ := entries.Get(metadataEntry).(ir.StringAttr)
	if len(data) < 8 || data[4:8] != metadataIdentifier {
		return nil
	}
	return []byte(data)
}

func isLabelFile(file table) bool {
	return file.byte(fileType) == axisLabelsFile || file.byte(fileType) == valueLabelsFile
}

// Metadata describes the first subgraph's inputs and outputs, in order. A model without metadata has no entries.
func Metadata(module *ir.Op) (inputs, outputs []TensorMetadata, err error) {
	data := metadataOf(module)
	if data == nil {
		return nil, nil, nil
	}
	defer fail.Into(&err)
	defer fail.Wrap(func(err error) error { return fmt.Errorf("metadata: %w", err) })
	graphs := newFlatbuffer(data).tableAt(0).tables(metaSubgraphs)
	if len(graphs) == 0 {
		return nil, nil, nil
	}
	files, _ := module.Attr(FilesAttr).(ir.DictAttr)
	labels := map[string][]string{}
	describe := func(slot int) []TensorMetadata {
		var list []TensorMetadata
		for _, t := range graphs[0].tables(slot) {
			var m TensorMetadata
			for _, unit := range t.tables(metaProcessUnits) {
				if unit.byte(unitOptions) == normalizationOptions {
					options := unit.table(unitOptions + 1)
					m.Mean, m.Std = options.floats(normalizationMean), options.floats(normalizationStd)
				}
			}
			for _, file := range t.tables(metaFiles) { // later files are translations
				if name := file.string(fileName); m.Labels == nil && isLabelFile(file) {
					if text, _ := files.Get(name).(ir.StringAttr); labels[name] == nil {
						labels[name] = Labels(string(text))
					}
					m.Labels = labels[name]
				}
			}
			list = append(list, m)
		}
		return list
	}
	return describe(metaInputs), describe(metaOutputs), nil
}

// Labels splits a label file, which has one on each line.
func Labels(text string) []string {
	var labels []string
	for line := range strings.Lines(strings.TrimRight(strings.TrimPrefix(text, "\ufeff"), " \t\r\n")) {
		labels = append(labels, strings.TrimSpace(line))
	}
	return labels
}
