package convert

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/atomicfile"
	"github.com/quern-ml/quern/internal/device"
	"github.com/quern-ml/quern/internal/ir"
)

// Target is where a model is to run. The zero Target is any recent TFLite.
type Target struct {
	// Device is one of the devices below, or "".
	Device string
	// MinRuntime is the oldest TFLite release that must load the model, such as "2.8", or "".
	MinRuntime string
}

// The devices.
const (
	TFLiteMicro = device.Micro
	EdgeTPU     = device.EdgeTPU
	EthosU      = device.EthosU
	XNNPACK     = device.XNNPACK
)

type (
	// Finding is an operator that a target refuses, or leaves to the CPU.
	Finding = device.Finding
	// Arena is the memory that tflite-micro needs.
	Arena = device.Arena
)

func (t Target) String() string {
	if t.Device != "" && t.MinRuntime != "" {
		return t.Device + " with TFLite " + t.MinRuntime
	} else if t.Device != "" {
		return t.Device
	}
	return "TFLite " + t.MinRuntime
}

func (t Target) parse() (device.Target, error) { return device.Parse(t.Device, t.MinRuntime) }

// Validate refuses a device or a version that does not exist.
func (t Target) Validate() error {
	_, err := t.parse()
	return err
}

// steps rewrites what the target does not take. Before quantizing, it leaves the types alone.
func (t Target) steps(yetToQuantize bool) []step {
	if t == (Target{}) {
		return nil
	}
	options := fmt.Sprintf("target=%s min-runtime=%s yet-to-quantize=%t", t.Device, strings.TrimSpace(t.MinRuntime), yetToQuantize)
	return []step{{"tfl-fit-target", options, ""}}
}

// fitting is the end of a conversion for a target. A .tflite source has had no shape inference until now.
func (c *conversion) fitting() []step {
	if c.target == (Target{}) {
		return nil
	}
	return slices.Concat(tidying, c.target.steps(true), c.target.steps(false))
}

// aim checks the target, and fixes the source's batch size if the target needs that.
func (c *conversion) aim(source *ir.Op) error {
	t, err := c.target.parse()
	if err == nil && c.stableHLO && c.target != (Target{}) {
		err = errors.New("a target is for .tflite files, not StableHLO")
	}
	if batched := c.openBatches(source); t.FixedShapes() && len(batched) > 0 {
		c.notef("the batch size of %s is fixed at 1 for %s; --input-shape sets another", namesOf(batched), c.target.Device)
		closeBatches(batched)
	}
	return err
}

// Check lists, in order, the operators that a target refuses or leaves to the CPU.
func (m *Model) Check(target Target) (findings []Finding, err error) {
	t, err := target.parse()
	if err != nil {
		return nil, err
	}
	err = m.read(func(module *ir.Op) error {
		findings = t.Check(module)
		return nil
	})
	refused := slices.ContainsFunc(findings, func(f Finding) bool { return f.Refused })
	if !refused && t.Runtime() != 0 && m.declared > t.Runtime() {
		findings = append(findings, Finding{Op: "file", Refused: true, Reason: fmt.Sprint("its operators are marked as needing TFLite ", m.declared)})
	}
	return findings, err
}

// read runs a job on the module of a model that is open and is to be a .tflite file.
func (m *Model) read(job func(module *ir.Op) error) error {
	switch {
	case m.module == nil:
		return fs.ErrClosed
	case m.stableHLO:
		return errors.New("that is for .tflite files, not StableHLO")
	}
	return guarded(func() error { return job(m.module) })
}

// Arena estimates the memory that tflite-micro needs for the model.
func (m *Model) Arena() (arena Arena, err error) {
	err = m.read(func(module *ir.Op) error {
		arena = device.ArenaOf(module)
		return nil
	})
	return arena, err
}

// SaveMicro saves the model as Save does, and beside it a C++ source and header with its bytes, its op resolver and its
// arena size. For model.tflite they are model_tflite.cc and model_tflite.h; it returns their paths. It replaces only
// sources that it wrote.
func (m *Model) SaveMicro(ctx context.Context, path string) ([]string, error) {
	findings, err := m.Check(Target{Device: TFLiteMicro})
	if len(findings) > 0 {
		err = fmt.Errorf("%s refuses %s %q: %s", TFLiteMicro, findings[0].Op, findings[0].Layer, findings[0].Reason)
	}
	name := device.Identifier(filepath.Base(path))
	stem := filepath.Join(filepath.Dir(path), name)
	var file bytes.Buffer
	if err = errors.Join(err, notHandWritten(stem+".cc"), notHandWritten(stem+".h")); err == nil {
		err = m.Write(&file)
	}
	if err != nil {
		return nil, err
	}
	return []string{stem + ".cc", stem + ".h"}, atomicfile.WriteAll(ctx, map[string]func(io.Writer) error{
		path:         m.Write,
		stem + ".cc": func(w io.Writer) error { return device.WriteSource(w, name, m.module, file.Bytes()) },
		stem + ".h":  func(w io.Writer) error { return device.WriteHeader(w, name, m.module) },
	})
}

func notHandWritten(path string) error {
	text, _ := os.ReadFile(path) // a file that cannot be read fails when it is written
	if len(text) > 0 && !bytes.HasPrefix(text, []byte(strings.TrimSpace(device.Generated))) {
		return fmt.Errorf("%s is in the way, and quern did not write it", path)
	}
	return nil
}
