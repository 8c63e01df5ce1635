//go:build unix

package engine

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/quern-ml/quern/tensor"
)

// guarded copies a tensor to memory that ends at a page which faults when touched, and starts soon after another.
func guarded(t *testing.T, source *tensor.Tensor) *tensor.Tensor {
	page, size := os.Getpagesize(), len(source.Bytes())
	body := roundUp(size, page)
	pages, err := unix.Mmap(-1, 0, body+2*page, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err == nil && body > 0 {
		err = unix.Mprotect(pages[page:page+body], unix.PROT_READ|unix.PROT_WRITE)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(pages) })
	data := pages[page+body-size : page+body]
	copy(data, source.Bytes())
	copied, err := tensor.FromBytes(source.DType(), data, source.Shape()...)
	if err != nil {
		t.Fatal(err)
	}
	return copied
}
