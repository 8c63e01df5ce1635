// Package atomicfile writes a file whole or not at all.
package atomicfile

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Write creates or replaces the file at path with what fill writes. If anything fails or ctx ends, an existing file stays as it was.
func Write(ctx context.Context, path string, fill func(io.Writer) error) error {
	return WriteAll(ctx, map[string]func(io.Writer) error{path: fill})
}

// WriteAll is like Write for files that belong together. It replaces none until all are written.
func WriteAll(ctx context.Context, files map[string]func(io.Writer) error) error {
	targets := map[string]string{} // by temporary name
	defer func() {
		for temporary := range targets {
			_ = os.Remove(temporary)
		}
	}()
	for path, fill := range files {
		err := stage(ctx, path, fill, targets)
		if cause := (*fs.PathError)(nil); errors.As(err, &cause) {
			return fmt.Errorf("cannot write %s: %w", path, cause.Err)
		}
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	for temporary, path := range targets {
		if err := os.Rename(temporary, path); err != nil {
			return err
		}
	}
	return nil
}

func stage(ctx context.Context, path string, fill func(io.Writer) error, targets map[string]string) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	existing, err := os.Stat(path)
	if err == nil && !existing.Mode().IsRegular() { // a device or a pipe cannot be replaced
		return fillFile(ctx, path, os.O_WRONLY, 0, fill)
	}
	mode := fs.FileMode(0o666)
	if err == nil {
		mode = existing.Mode().Perm()
	}
	temporary := filepath.Join(filepath.Dir(path), ".quern-"+rand.Text())
	targets[temporary] = path
	// The process may end before a fill that is busy elsewhere next writes.
	defer context.AfterFunc(ctx, func() { _ = os.Remove(temporary) })()
	return fillFile(ctx, temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode, fill)
}

func fillFile(ctx context.Context, path string, flags int, mode fs.FileMode, fill func(io.Writer) error) error {
	file, err := os.OpenFile(path, flags, mode)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(stoppable{ctx, file}, 1<<16)
	if err = fill(buffered); err == nil {
		err = buffered.Flush()
	}
	if closeErr := file.Close(); err == nil {
		err = closeErr
	}
	return err
}

// stoppable fails once its context has ended.
type stoppable struct {
	ctx  context.Context
	file *os.File
}

func (s stoppable) Write(data []byte) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	return s.file.Write(data)
}
