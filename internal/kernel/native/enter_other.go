//go:build !amd64 && !arm64

package native

import (
	"unsafe"

	"github.com/quern-ml/quern/internal/kernel/isa"
)

func supported() []*isa.Target { return nil }

func enter(*byte, *uint64, int, *unsafe.Pointer) { panic("native: no instruction set") }

// Pause tells the processor that the caller is spinning.
func Pause() {}
