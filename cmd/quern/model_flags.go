package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/quern-ml/quern"
)

// modelFlags are the flags with which run and bench load a model and read its inputs.
type modelFlags struct {
	threads, memoryMB int
	reference, resize bool
	signature         string
	mean, std         []float64
}

func (f *modelFlags) declare(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.IntVar(&f.threads, "threads", quern.DefaultThreads(), "use at most `N` threads")
	flags.IntVar(&f.memoryMB, "memory-limit", quern.DefaultMemoryLimit>>20, "refuse a model that needs more than `MB` megabytes")
	flags.BoolVar(&f.reference, "reference", false, "compute as TFLite's reference kernels do, bit for bit on integer ops")
	flags.BoolVar(&f.resize, "resize", false, "accept inputs of any extents, even where the model's are fixed")
	flags.StringVar(&f.signature, "signature", "", "run the signature with this `NAME`")
	flags.Float64SliceVar(&f.mean, "mean", nil, "subtract `M` (or R,G,B) from an image's values, which go from 0 to 255")
	flags.Float64SliceVar(&f.std, "std", nil, "then divide by `S` (or R,G,B)")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if f.threads < 1 || f.memoryMB < 1 {
			return errors.New("--threads and --memory-limit must be at least 1")
		}
		return nil
	}
}

func (f *modelFlags) maxBytes() int { return min(f.memoryMB, math.MaxInt>>20) << 20 }

func (f *modelFlags) load(path string) (*quern.Model, error) {
	options := []quern.Option{quern.WithThreads(f.threads), quern.WithMemoryLimit(f.maxBytes())}
	if f.reference {
		options = append(options, quern.WithReference())
	}
	if f.resize {
		options = append(options, quern.WithResize())
	}
	model, err := quern.Load(path, options...)
	if err != nil && isSource(path) {
		return nil, fmt.Errorf("%s is not a .tflite file; make one with quern convert %[1]s -o model.tflite", path)
	}
	if err != nil || f.signature == "" {
		return model, err
	}
	return model.Signature(f.signature)
}

// isSource reports whether path looks like a model that has yet to be converted.
func isSource(path string) bool {
	info, err := os.Stat(path)
	return err == nil && (info.IsDir() || slices.Contains([]string{".keras", ".h5", ".pb", ".pbtxt"}, filepath.Ext(path)))
}
