package main

import (
	"errors"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quern-ml/quern/internal/atomicfile"
	"github.com/quern-ml/quern/internal/report"
)

// reportFlag is the path of the page that inspect, compare and bench can write, or "".
type reportFlag struct{ page string }

func (f *reportFlag) declare(cmd *cobra.Command) {
	cmd.Flags().Var(f, "report", "also write a self-contained page with the graph and each layer's figures to `FILE.html`")
	_ = cmd.MarkFlagFilename("report", "html") // fails only for an undeclared flag
}

func (f *reportFlag) String() string { return f.page }
func (f *reportFlag) Type() string   { return "string" }

// Set asks for the extension so that "--report model.tflite" cannot replace a model.
func (f *reportFlag) Set(path string) error {
	if extension := strings.ToLower(filepath.Ext(path)); extension != ".html" && extension != ".htm" {
		return errors.New("the page's name must end in .html")
	}
	f.page = path
	return nil
}

// save writes the page about the model at path, if one was asked for.
func (f *reportFlag) save(cmd *cobra.Command, path string, r report.Report) (err error) {
	if f.page == "" {
		return nil
	}
	if r.Title = filepath.Base(path); r.Summary == nil {
		if r.Summary, err = summarize(cmd, path); err != nil {
			return err
		}
	}
	return atomicfile.Write(cmd.Context(), f.page, r.Write)
}

func reportSteps(profile []profileStep) (steps []report.Step) {
	for _, step := range profile {
		steps = append(steps, report.Step{Kernel: step.Kernel, Layers: step.Layers, MS: step.MS})
	}
	return steps
}
