package quern

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"sync"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/format/tflite"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/mapfile"
	"github.com/quern-ml/quern/internal/runner"
)

// DefaultMemoryLimit is the memory limit in bytes unless WithMemoryLimit sets another.
const DefaultMemoryLimit = lower.DefaultMaxBytes

// Option adjusts how a model loads and runs.
type Option func(*settings)

type settings struct {
	runner.Options
	resize bool
	custom map[string]CustomOp
}

// DefaultThreads returns the threads that one run may use unless WithThreads sets a number: GOMAXPROCS, up to 4.
func DefaultThreads() int { return min(runtime.GOMAXPROCS(0), 4) }

// WithThreads sets the most threads that one run uses. A service that is busy with many runs at once does best with 1.
func WithThreads(n int) Option { return func(s *settings) { s.Threads = n } }

// WithMemoryLimit bounds, in bytes, each of: one tensor, the constants that are unpacked or computed from the file,
// and the working memory of one run. A model that needs more gets an error before the memory is allocated.
func WithMemoryLimit(bytes int) Option { return func(s *settings) { s.MaxBytes = bytes } }

// WithReference computes in plain Go as TFLite's reference kernels do, bit for bit on integer ops. It is much slower.
func WithReference() Option { return func(s *settings) { s.Reference = true } }

// WithResize accepts inputs of any extents, even where the file gives fixed ones.
// That is right only for a model whose ops do not have the old extents built in.
func WithResize() Option { return func(s *settings) { s.resize = true } }

// file is what all the Models from one load share.
type file struct {
	tflite.File
	settings
	name string

	inUse   sync.RWMutex // each run holds it for reading
	closed  bool
	mapping *mapfile.File
}

// ErrClosed is the error of a model that is used after Close.
var ErrClosed = errors.New("the model is closed")

// Load reads a .tflite file. It maps the file, so replace one that is in use by renaming another over it, not by writing into it.
func Load(path string, options ...Option) (*Model, error) {
	mapping, err := mapfile.Open(path)
	if err != nil {
		return nil, err
	}
	m, err := load(path, mapping.Data, append([]Option{func(s *settings) { s.Evict = mapping.Evict }}, options...))
	if err != nil {
		return nil, errors.Join(err, mapping.Close())
	}
	m.file.mapping = mapping
	runtime.AddCleanup(m.file, func(mapping *mapfile.File) { _ = mapping.Close() }, mapping)
	return m, nil
}

// LoadBytes is like Load for a file's contents. The model refers to data, which must not change afterwards.
func LoadBytes(data []byte, options ...Option) (*Model, error) { return load("", data, options) }

// LoadFS is like Load for a file in fsys, such as an embed.FS.
func LoadFS(fsys fs.FS, name string, options ...Option) (*Model, error) {
	data, err := fs.ReadFile(fsys, name)
	if err != nil {
		return nil, err
	}
	return load(name, data, options)
}

func load(name string, data []byte, options []Option) (_ *Model, err error) {
	f := &file{name: name, settings: settings{custom: map[string]CustomOp{}}}
	defer func() { err = f.wrap(err) }()
	f.Threads, f.MaxBytes = DefaultThreads(), DefaultMemoryLimit
	for _, option := range options {
		option(&f.settings)
	}
	if f.Threads < 1 || f.MaxBytes < 1 {
		return nil, errors.New("the number of threads and the memory limit must be positive")
	}
	if f.File, err = tflite.Decode(data, tflite.ReadOptions{MaxBytes: f.MaxBytes}); err != nil {
		return nil, err
	}
	f.Rules = rulesWith(f.custom)
	if err := f.checkOps(); err != nil {
		return nil, err
	}
	main := ir.Funcs(f.Module)[0]
	r, err := runner.New(main, f.Options)
	if err != nil {
		return nil, err
	}
	return f.model(main, r, nil)
}

func (f *file) wrap(err error) error {
	if err == nil || f.name == "" {
		return err
	}
	return fmt.Errorf("%s: %w", f.name, err)
}

func (f *file) model(fn *ir.Op, r *runner.Runner, watched []*ir.Value) (_ *Model, err error) {
	var inputs, outputs []tflite.TensorMetadata
	if fn.Prev() == nil {
		if inputs, outputs, err = tflite.Metadata(f.Module); err != nil {
			return nil, err
		}
	}
	ports := tfl.Outputs(fn)
	for _, v := range watched {
		ports = append(ports, tfl.Port{Name: f.Names[v]})
	}
	m := &Model{file: f, fn: fn, runner: r, watched: watched}
	if m.inputs, err = describe(fn.Body().Args(), tfl.Inputs(fn), inputs); err != nil {
		return nil, err
	}
	m.outputs, err = describe(append(fn.Body().Last().Operands(), watched...), ports, outputs)
	return m, err
}

// Close waits for the runs in progress and releases the file, for this Model and all that derive from the same load.
// It is optional: the garbage collector does the same.
func (m *Model) Close() error {
	f := m.file
	f.inUse.Lock()
	defer f.inUse.Unlock()
	if f.closed = true; f.mapping == nil {
		return nil
	}
	return f.mapping.Close()
}
