// Command quern converts, quantizes and runs machine-learning models.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/quern-ml/quern/internal/opt"
)

// commands holds one constructor for each command; each file adds its own.
var commands []func() *cobra.Command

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
	root := &cobra.Command{
		Use:           "quern",
		Short:         "Convert, quantize and run machine-learning models",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	for _, command := range commands {
		root.AddCommand(command())
	}
	root.SetArgs(args)
	if err := root.ExecuteContext(ctx); err != nil {
		if !errors.Is(err, opt.ErrReported) {
			fmt.Fprintln(os.Stderr, "quern:", err)
		}
		return 1
	}
	return 0
}
