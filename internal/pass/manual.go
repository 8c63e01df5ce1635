package pass

import (
	"flag"
	"fmt"
	"io"
	"strings"

	"github.com/quern-ml/quern/internal/rewrite"
)

// List writes each pass with its summary and options, for a terminal.
func List(w io.Writer) error {
	var text strings.Builder
	for _, family := range Families() {
		fmt.Fprintf(&text, "%s:\n", family.Title)
		for _, p := range family.Passes {
			fmt.Fprintf(&text, "  --%-50s %s\n", p.Name, p.Summary)
			eachOption(p, func(setting, usage string) { fmt.Fprintf(&text, "      %-48s   %s\n", setting, usage) })
		}
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// eachOption visits a pass's options as name=default.
func eachOption(p rewrite.Pass, visit func(setting, usage string)) {
	options := flag.NewFlagSet(p.Name, flag.ContinueOnError)
	p.Setup(options)
	options.VisitAll(func(option *flag.Flag) { visit(option.Name+"="+option.DefValue, option.Usage) })
}
