package native

import (
	"unsafe"

	"golang.org/x/sys/cpu"

	"github.com/quern-ml/quern/internal/kernel/arm64"
	"github.com/quern-ml/quern/internal/kernel/isa"
)

func supported() []*isa.Target {
	if cpu.ARM64.HasASIMDDP {
		return []*isa.Target{arm64.DotProduct, arm64.NEON}
	}
	return []*isa.Target{arm64.NEON}
}

//go:noescape
func enter(code *byte, calls *uint64, bytes int, bases *unsafe.Pointer)

// Pause tells the processor that the caller is spinning.
func Pause()
