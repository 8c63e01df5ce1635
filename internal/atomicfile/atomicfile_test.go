package atomicfile

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
)

func TestAnInterruptedWriteStopsAndLeavesTheOldFile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "out")
	if err := os.WriteFile(path, []byte("old"), 0o666); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := Write(ctx, path, func(w io.Writer) error {
		cancel()
		_, err := w.Write(make([]byte, 1<<20))
		if err == nil {
			t.Error("the write went on")
		}
		return err
	})
	text, _ := os.ReadFile(path)
	if files, _ := os.ReadDir(dir); !errors.Is(err, context.Canceled) || string(text) != "old" || len(files) != 1 {
		t.Errorf("got %v, %q and %v", err, text, files)
	}
}
