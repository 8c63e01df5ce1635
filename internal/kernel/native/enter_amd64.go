package native

import (
	"unsafe"

	"golang.org/x/sys/cpu"

	"github.com/quern-ml/quern/internal/kernel/amd64"
	"github.com/quern-ml/quern/internal/kernel/isa"
)

func supported() []*isa.Target {
	x := &cpu.X86
	switch {
	case !x.HasAVX2 || !x.HasFMA:
		return nil
	case !x.HasAVX512F || !x.HasAVX512BW || !x.HasAVX512DQ || !x.HasAVX512VL || !x.HasAVX512VBMI || !x.HasAVX512VNNI:
		return []*isa.Target{amd64.AVX2}
	case vendor() == authenticAMD:
		return []*isa.Target{amd64.Zen, amd64.AVX512, amd64.AVX2}
	}
	return []*isa.Target{amd64.AVX512, amd64.AVX2}
}

// vendor returns the first four letters of CPUID's maker string.
func vendor() uint32

const authenticAMD = 'A' | 'u'<<8 | 't'<<16 | 'h'<<24

//go:noescape
func enter(code *byte, calls *uint64, bytes int, bases *unsafe.Pointer)

// Pause tells the processor that the caller is spinning.
func Pause()
