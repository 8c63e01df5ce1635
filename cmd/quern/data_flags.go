package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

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
	drawn    time.Time
	length   int
}

func newProgress(w io.Writer) *progress {
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return &progress{terminal: file}
	}
	return &progress{}
}

// show takes a total of −1 for a stage whose length is not known.
func (p *progress) show(stage string, done, total int) {
	const width, pause = 30, 100 * time.Millisecond
	if p.terminal == nil || stage == p.stage && time.Since(p.drawn) < pause {
		return
	}
	line := fmt.Sprintf("%s %d", stage, done)
	if total > 0 {
		line = fmt.Sprintf("%s [%-*s] %d/%d", stage, width, strings.Repeat("=", width*min(done, total)/total), done, total)
	}
	p.stage, p.drawn = stage, time.Now()
	p.draw(line)
}

func (p *progress) clear() {
	if p.length > 0 {
		p.draw("")
	}
}

// draw writes over the last line with spaces, which every terminal understands.
func (p *progress) draw(line string) {
	fmt.Fprintf(p.terminal, "\r%-*s\r%s", p.length, "", line)
	p.length = len(line)
}
