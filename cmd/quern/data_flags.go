package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/quern-ml/quern/convert"
)

// dataFlags say how convert and compare read samples.
type dataFlags struct{ convert.DataFiles }

func (f *dataFlags) declare(flags *pflag.FlagSet) {
	flags.StringVar(&f.Labels, "labels", "", "also measure top-1 accuracy, with each sample's class in this .npy `FILE`")
	flags.Float64SliceVar(&f.Mean, "mean", nil, "subtract `M` (or R,G,B) from an image's values, which go from 0 to 255")
	flags.Float64SliceVar(&f.Std, "std", nil, "then divide by `S` (or R,G,B)")
}

// open returns no samples for no paths.
func (f dataFlags) open(cmd *cobra.Command, model *convert.Model, paths []string) (convert.Data, error) {
	if f.Paths = paths; paths == nil {
		return convert.Data{}, nil
	}
	data, notes, err := model.OpenData(f.DataFiles)
	for _, note := range notes {
		fmt.Fprintln(cmd.ErrOrStderr(), "note:", note)
	}
	return data, err
}

// progress draws a bar for each stage of a long job, on a terminal only.
type progress struct {
	terminal *os.File
	stage    string
	bar      *progressbar.ProgressBar
}

func newProgress(w io.Writer) *progress {
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return &progress{terminal: file}
	}
	return &progress{}
}

// show takes a total of −1 for a stage whose length is not known.
func (p *progress) show(stage string, done, total int) {
	if p.terminal == nil {
		return
	}
	if stage != p.stage {
		p.clear()
		p.stage, p.bar = stage, progressbar.NewOptions(total, progressbar.OptionSetWriter(p.terminal), progressbar.OptionSetDescription(stage),
			progressbar.OptionShowCount(), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	}
	_ = p.bar.Set(done) // a bar that cannot be drawn is no reason to stop
}

func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Finish()
	}
}
