package convert

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/format/bytecode"
	"github.com/quern-ml/quern/internal/format/graphdef"
	"github.com/quern-ml/quern/internal/format/keras"
	"github.com/quern-ml/quern/internal/format/savedmodel"
	"github.com/quern-ml/quern/internal/format/tflite"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/pass/fold"
)

// format is a kind of file that can be converted.
type format struct {
	is   func(data []byte) bool
	read func(c *conversion, data []byte) (*ir.Op, error)
}

// formats are tried in order. Those with a mark of their own come first.
var formats = []format{
	{tflite.Is, func(_ *conversion, data []byte) (*ir.Op, error) { return tflite.Read(data) }},
	{keras.Is, func(_ *conversion, data []byte) (*ir.Op, error) { return keras.Read(data, fold.Types) }},
	{savedmodel.Is, func(c *conversion, _ []byte) (*ir.Op, error) { return c.readSavedModel(filepath.Dir(c.path)) }},
	{bytecode.Is, (*conversion).readArtifact},
	{isMLIR, (*conversion).readMLIR},
	{graphdef.Is, (*conversion).readGraphDef},
}

// load returns the source as a plain program with the chosen inputs and outputs.
func (c *conversion) load() (*ir.Op, error) {
	module, err := c.read()
	if err != nil {
		return nil, err
	}
	if err := errors.Join(ir.Verify(module), c.done("read")); err != nil {
		return nil, err
	}
	if len(tfl.Entries(module)) == 0 {
		return nil, errors.New("there is no public function to convert")
	}
	if err := runSteps(module, unpacking, c.done); err != nil {
		return nil, err
	}
	if c.folder != "" {
		if err := savedmodel.ImportVocabularies(module, c.folder, c.open); err != nil {
			return nil, err
		}
	}
	if err := c.setPortsAndMetadata(module); err != nil {
		return nil, err
	}
	return module, c.aim(module)
}

func (c *conversion) read() (*ir.Op, error) {
	if info, err := os.Stat(c.path); err == nil && info.IsDir() {
		if keras.IsFolder(c.path) {
			return c.withoutChoices(keras.ReadFolder(c.path, c.open, fold.Types))
		}
		return c.readSavedModel(c.path)
	}
	data, err := c.open(c.path)
	if err != nil {
		return nil, err
	}
	for _, f := range formats {
		if f.is(data) {
			return c.withoutChoices(f.read(c, data))
		}
	}
	if len(data) == 0 {
		return nil, errors.New("the file is empty")
	}
	return nil, errors.New("the file is not a SavedModel, GraphDef, Keras, JAX, MLIR or .tflite model")
}

// withoutChoices passes on what a reader returned, unless the options choose among graphs that the source cannot have.
func (c *conversion) withoutChoices(module *ir.Op, err error) (*ir.Op, error) {
	if err == nil && c.folder == "" && len(c.options.Tags)+len(c.options.Signatures) > 0 {
		err = errors.New("tags and signatures can be chosen only from a SavedModel")
	}
	return module, err
}

func (c *conversion) pinned() []string { return slices.Sorted(maps.Keys(c.options.Pins)) }

func (c *conversion) readSavedModel(folder string) (*ir.Op, error) {
	c.folder = folder
	o := savedmodel.Options{
		Tags: c.options.Tags, Signatures: c.options.Signatures, Inputs: c.options.Inputs, Outputs: c.options.Outputs, Extra: c.pinned(),
	}
	module, err := savedmodel.Read(folder, c.open, o)
	if errors.Is(err, graphdef.ErrNoNode) && len(o.Inputs)+len(o.Outputs) > 0 {
		// TensorFlow 2 keeps its layers inside functions, where they can be found once those are inlined.
		o.Inputs, o.Outputs = nil, nil
		return savedmodel.Read(folder, c.open, o)
	}
	c.options.Inputs, c.options.Outputs = nil, nil
	return module, err
}

func (c *conversion) readGraphDef(data []byte) (*ir.Op, error) {
	graph, err := graphdef.Parse(data)
	if err != nil {
		return nil, err
	}
	entry := graphdef.Entry{Outputs: c.options.Outputs}
	for _, name := range slices.Concat(c.options.Inputs, c.pinned()) {
		if feed := (graphdef.Feed{Tensor: name}); !slices.Contains(entry.Inputs, feed) {
			entry.Inputs = append(entry.Inputs, feed)
		}
	}
	module, err := graphdef.Import(graph, entry, false)
	if err == nil && len(c.options.Outputs) == 0 {
		var names []string
		for _, port := range tfl.Outputs(tfl.Entries(module)[0]) {
			names = append(names, port.Name)
		}
		c.notef("the outputs are the nodes that nothing uses: %s", strings.Join(names, ", "))
	}
	c.options.Inputs, c.options.Outputs = nil, nil
	return module, err
}

func isMLIR(data []byte) bool {
	binary := bytes.IndexFunc(data, func(r rune) bool { return r < '\t' || r > '\r' && r < ' ' || r == utf8.RuneError })
	return binary < 0 && !graphdef.IsText(data) && bytes.Contains(data, []byte("func.func"))
}

func (c *conversion) readMLIR(data []byte) (*ir.Op, error) {
	module, err := ir.Parse(c.path, data)
	if err == nil {
		nameJAXPorts(module)
	}
	return module, err
}
