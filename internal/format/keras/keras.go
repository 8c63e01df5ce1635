// Package keras reads a .keras archive or a Keras .h5 file as a module of tf ops.
//
// It rebuilds the model from its JSON configuration, so it knows only Keras' own layers and runs no code from the file.
// Layers compute in float32, whatever their precision policy.
package keras

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/format/hdf5"
	"github.com/quern-ml/quern/internal/ir"
)

const (
	configName   = "config.json"
	metadataName = "metadata.json"
	weightsName  = "model.weights.h5"
	// maxInflation bounds how much larger than the archive a compressed member may be.
	maxInflation = 200
)

// Is reports whether data is an HDF5 file, or a ZIP archive with a Keras configuration.
func Is(data []byte) bool {
	if !bytes.HasPrefix(data, []byte("PK\x03\x04")) {
		return hdf5.Is(data)
	}
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		// Keras writes this member first, so an archive that was cut short still gets its own error.
		return bytes.Contains(data[:min(len(data), 64)], []byte(metadataName))
	}
	return find(archive, configName) != nil
}

// Read returns a module whose function @main is the model. infer gives a tf op's result types.
// The weights share data where they are stored uncompressed.
func Read(data []byte, infer func(*ir.Op) []ir.Type) (*ir.Op, error) {
	return rebuild(infer, func() (*layer, string) {
		if hdf5.Is(data) {
			return readLegacy(data)
		}
		return readArchive(data)
	})
}

// IsFolder reports whether a folder holds a model that Keras saved unzipped.
func IsFolder(folder string) bool {
	_, noConfig := os.Stat(filepath.Join(folder, configName))
	_, noMetadata := os.Stat(filepath.Join(folder, metadataName))
	return noConfig == nil && noMetadata == nil
}

// ReadFolder is like Read for an unzipped model. open returns a file's contents.
func ReadFolder(folder string, open func(path string) ([]byte, error), infer func(*ir.Op) []ir.Type) (*ir.Op, error) {
	return rebuild(infer, func() (*layer, string) {
		return readMembers(func(name string) []byte { return get(open(filepath.Join(folder, name))) })
	})
}

func rebuild(infer func(*ir.Op) []ir.Type, read func() (model *layer, version string)) (module *ir.Op, err error) {
	err = try(func() {
		model, version := read()
		fail.On(errors.Join(model.blockers()...))
		module = build(model, !strings.HasPrefix(version, "3"), infer)
	})
	return module, err
}

func readArchive(data []byte) (model *layer, version string) {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		fail.With("the .keras archive is cut short or damaged: %w", err)
	}
	if find(archive, "model.weights.json") != nil {
		fail.With("the weights are sharded; save the model without max_shard_size")
	}
	return readMembers(func(name string) []byte { return member(archive, data, name) })
}

func readMembers(contents func(name string) []byte) (model *layer, version string) {
	model = newLayer(parseJSON(contents(configName)), 0)
	model.attachGroups(get(hdf5.Open(contents(weightsName))), map[string]*store{})
	return model, parseJSON(contents(metadataName)).field("keras_version").text()
}

func find(archive *zip.Reader, name string) *zip.File {
	for _, file := range archive.File {
		if file.Name == name {
			return file
		}
	}
	return nil
}

func member(archive *zip.Reader, data []byte, name string) []byte {
	file := find(archive, name)
	if file == nil {
		fail.With("the archive has no %s", name)
	}
	start, size := get(file.DataOffset()), file.UncompressedSize64
	if file.Method == zip.Store && size <= uint64(max(int64(len(data))-start, 0)) {
		return data[start:][:size]
	}
	if size > maxInflation*uint64(len(data)) {
		fail.With("%s claims %d bytes, over %d times the size of the archive", name, size, maxInflation)
	}
	return get(io.ReadAll(get(file.Open())))
}

func readLegacy(data []byte) (model *layer, version string) {
	root := get(hdf5.Open(data))
	config, weights := get(root.Texts("model_config")), get(root.Find("model_weights"))
	if len(config) != 1 || weights == nil {
		fail.With("the HDF5 file holds no Keras model; if it has only weights, load them and call model.save")
	}
	model = newLayer(parseJSON([]byte(config[0])), 0)
	for _, l := range model.layers {
		l.attachNamed(namedWeights(get(weights.Find(l.name))))
	}
	return model, strings.Join(get(root.Texts("keras_version")), "")
}

func get[T any](result T, err error) T {
	fail.On(err)
	return result
}

// try also accepts a runtime error, since that is what a layer makes of too few inputs or axes.
func try(run func()) (err error) {
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case fail.Failure:
			err = failure.Err
		case runtime.Error, string:
			err = fmt.Errorf("the configuration does not suit the inputs or weights: %v", failure)
		default:
			panic(failure)
		}
	}()
	run()
	return nil
}
