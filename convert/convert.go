// Package convert turns SavedModels, GraphDefs, Keras files and MLIR into .tflite files, and checks that the answers stay the same.
//
//	model, err := convert.Convert(ctx, "saved_model", convert.Options{})
//	if err != nil { … }
//	defer model.Close()
//	err = model.Save(ctx, "model.tflite")
package convert

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"time"

	"github.com/quern-ml/quern/internal/atomicfile"
	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/format/tflite"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/mapfile"
	"github.com/quern-ml/quern/tensor"
)

// Options choose what to convert. The zero value converts the whole model and checks the result.
type Options struct {
	// Tags choose a SavedModel's graph. With none it is the only one, or else the one tagged "serve".
	Tags []string
	// Signatures choose among a SavedModel's signatures; all of them if it is empty.
	Signatures []string
	// Inputs and Outputs cut the model at the named tensors or layers, and set their order.
	Inputs, Outputs []string
	// Shapes sets inputs' shapes by name, with -1 for an open extent. The name "" stands for a model's only input.
	Shapes map[string]tensor.Shape
	// Pins replaces inputs or graph nodes by constants. A single value fills the input's shape.
	Pins map[string]*tensor.Tensor

	// StableHLO makes the result a StableHLO program of fixed shapes, in MLIR's text form, and not a .tflite file.
	StableHLO bool

	// Target makes the conversion, and Quantize, rewrite the operators that it does not take. Model.Check lists what is left.
	Target Target

	// SkipCheck leaves out the comparison of the result with the source.
	SkipCheck bool
	// Samples are inputs for the check, in the order of the first signature. Without them it draws random ones.
	Samples []*tensor.Tensor
	// Tolerance is the relative error that the check allows; 0 means DefaultTolerance, or more for narrow types.
	Tolerance float64
	// Threads is the most threads that the check uses; 0 means one for each CPU.
	Threads int

	// Progress, if set, is told of each step when it ends.
	Progress func(step string, took time.Duration)
}

// Model is a converted model. It shares its weights with the source's files, which must not change until Close.
type Model struct {
	// Notes tell of what the user may not expect, such as a batch size that had to be fixed.
	Notes []string
	// Checked says whether the result was compared with the source, and Error is then the greatest relative L2 error of any output.
	Checked bool
	Error   float64

	module    *ir.Op
	stableHLO bool
	target    Target
	declared  tflite.Release // the runtime that the file asks for, if the model is as Open read it
	files     []*mapfile.File
	opening   sync.Mutex // guards files
}

// Convert reads the model at path, whose format it tells from the contents, and converts it.
func Convert(ctx context.Context, path string, options Options) (*Model, error) {
	c := &conversion{Model: &Model{stableHLO: options.StableHLO, target: options.Target}, ctx: ctx, options: options, path: path, stepStart: time.Now()}
	if err := guarded(c.convert); err != nil {
		_ = c.Close()
		return nil, located(path, err)
	}
	return c.Model, nil
}

// located names the file in an error that does not do so already.
func located(path string, err error) error {
	var inFile *ir.Error
	var unread *fs.PathError
	if errors.As(err, &inFile) && inFile.Loc.File == path || errors.As(err, &unread) && unread.Path == path {
		return err
	}
	return fmt.Errorf("%s: %w", path, err)
}

// conversion is a Model in the making.
type conversion struct {
	*Model
	ctx       context.Context
	options   Options
	path      string
	folder    string // set if the source is a SavedModel
	stepStart time.Time
}

func (c *conversion) convert() error {
	defer c.keepEvicting()()
	source, err := c.load()
	if err != nil {
		return err
	}
	if c.options.SkipCheck {
		c.module, err = c.lowerOpen(source)
		return err
	}
	main := tfl.Entries(source)[0]
	shapes, finishTrial := main.Signature(), c.startTrial(source)
	err = guarded(func() (err error) {
		c.module, err = c.lowerOpen(source)
		return err
	})
	first := finishTrial(err == nil && main.Signature() == shapes)
	if err != nil {
		return err
	}
	return c.check(source, first)
}

// keepEvicting drops the pages of large mapped files from memory every so often, until the result is called.
// Each step reads a weight once, so they would otherwise only add the whole source to the memory in use.
func (m *Model) keepEvicting() (stop func()) {
	const interval, large = 10 * time.Millisecond, 64 << 20
	ticker, done := time.NewTicker(interval), make(chan struct{})
	go func() {
		for {
			select {
			case <-done:
				return
			case <-ticker.C:
				m.opening.Lock()
				for _, file := range m.files {
					if len(file.Data) > large {
						file.Evict()
					}
				}
				m.opening.Unlock()
			}
		}
	}()
	return func() {
		done <- struct{}{}
		ticker.Stop()
	}
}

// guarded turns the failure of a pass on a malformed model into an error.
func guarded(run func() error) (err error) {
	defer func() {
		if failure := recover(); failure != nil {
			err = fmt.Errorf("the model is malformed, or quern has a bug: %v", failure)
		}
	}()
	return run()
}

func (c *conversion) notef(format string, args ...any) {
	c.Notes = append(c.Notes, fmt.Sprintf(format, args...))
}

// done ends a step.
func (c *conversion) done(step string) error {
	if c.options.Progress != nil {
		c.options.Progress(step, time.Since(c.stepStart))
		c.stepStart = time.Now()
	}
	return c.ctx.Err()
}

// open maps a file for as long as the model lives.
func (m *Model) open(path string) ([]byte, error) {
	file, err := mapfile.Open(path)
	if err != nil {
		return nil, err
	}
	m.opening.Lock()
	defer m.opening.Unlock()
	m.files = append(m.files, file)
	return file.Data, nil
}

// Write writes the model as a .tflite file, or as StableHLO text if that was asked for.
func (m *Model) Write(w io.Writer) error {
	if m.module == nil {
		return fs.ErrClosed
	}
	defer m.keepEvicting()()
	if m.stableHLO {
		return ir.Print(w, m.module, ir.PrintOptions{})
	}
	return tflite.Write(w, m.module)
}

// Save writes the model to a file, whole or not at all.
func (m *Model) Save(ctx context.Context, path string) error {
	return atomicfile.Write(ctx, path, m.Write)
}

// Operators returns the number of operators in the model, as it would be written.
func (m *Model) Operators() int {
	if !m.stableHLO {
		if count, err := tflite.CountOperators(m.module); err == nil {
			return count
		}
	}
	return countOperators(m.module)
}

func countOperators(module *ir.Op) (count int) {
	module.Walk(func(op *ir.Op) {
		if len(op.Operands())+len(op.Results()) > 0 && !op.Has(ir.Constant) && !op.Has(ir.Terminator) && !op.Is("tfl.no_value", "func.call") {
			count++
		}
	})
	return count
}

// Close releases the source's files. The model cannot be written afterwards.
func (m *Model) Close() error {
	var err error
	for _, file := range m.files {
		err = errors.Join(err, file.Close())
	}
	m.module, m.files = nil, nil
	return err
}
