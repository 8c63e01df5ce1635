// Command quern converts, quantizes and runs machine-learning models.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/quern-ml/quern/internal/opt"
)

// commands holds one constructor for each command; each file adds its own.
var commands []func() *cobra.Command

// version is set by the release build.
var version string

const (
	failed, interrupted = 1, 130
	// grace is how long an interrupted command has to tidy up. One that waits for input, say, would never end by itself.
	grace = 500 * time.Millisecond
)

func main() {
	args := os.Args[1:]
	if strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe") == "tf-opt" {
		args = append([]string{"opt"}, args...)
	}
	os.Exit(execute(args))
}

func execute(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	root, stdout := rootCommand(), &watchedWriter{Writer: os.Stdout}
	root.SetArgs(args)
	root.SetOut(stdout)
	done := make(chan error, 1)
	go func() { done <- cmp.Or(root.ExecuteContext(ctx), stdout.err) }()
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
		select {
		case err = <-done:
		case <-time.After(grace):
			err = ctx.Err()
		}
	}
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		fmt.Fprintln(os.Stderr, "quern: interrupted")
		return interrupted
	case !errors.Is(err, opt.ErrReported):
		fmt.Fprintln(os.Stderr, "quern:", err)
	}
	return failed
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "quern",
		Short: "Convert, quantize and run machine-learning models",
		Example: "  quern convert saved_model --quantize int8 --calibrate images/ -o model.tflite\n" +
			"  quern run model.tflite cat.jpg\n" +
			"  quern inspect model.tflite --report model.html",
		Version:       releaseName(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetVersionTemplate("quern {{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	for _, command := range commands {
		cmd := command()
		if check := cmd.Args; check != nil {
			cmd.Args = func(cmd *cobra.Command, args []string) error {
				if check(cmd, args) != nil {
					return fmt.Errorf("got %s; the usage is %s", counted(len(args), "argument"), cmd.UseLine())
				}
				return nil
			}
		}
		root.AddCommand(cmd)
	}
	return root
}

func releaseName() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return cmp.Or(info.Main.Version, "(devel)")
	}
	return version
}

// offer makes the shell complete a flag with fixed values.
func offer[T ~string](cmd *cobra.Command, flag string, values ...T) {
	var texts []string
	for _, value := range values {
		texts = append(texts, string(value))
	}
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(texts, cobra.ShellCompDirectiveNoFileComp)) // fails only for an undeclared flag
}

// watchedWriter remembers a failure, so that no command has to check each line that it prints.
type watchedWriter struct {
	io.Writer
	err error
}

func (w *watchedWriter) Write(data []byte) (int, error) {
	n, err := w.Writer.Write(data)
	w.err = cmp.Or(w.err, err)
	return n, err
}
