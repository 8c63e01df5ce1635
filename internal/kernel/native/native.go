// Package native holds what depends on the machine that quern runs on: its instruction sets,
// executable memory, and the way into generated code.
package native

import (
	"errors"
	"os"
	"runtime"
	"sync"
	"unsafe"

	"github.com/quern-ml/quern/internal/kernel/isa"
)

// Targets returns the instruction sets that can run here, best first: none if the system forbids executable memory.
var Targets = sync.OnceValue(func() []*isa.Target {
	targets := supported()
	if len(targets) == 0 {
		return nil
	}
	if _, err := Load(targets[0].New().Finish()); err != nil {
		return nil
	}
	return targets
})

// Best returns the instruction set that $QUERN_ISA names, or else the best one. It returns nil for plain Go.
func Best() *isa.Target {
	name := os.Getenv("QUERN_ISA")
	for _, target := range Targets() {
		if name == "" || name == target.Name {
			return target
		}
	}
	return nil
}

var errNoExecutableMemory = errors.New("this system gives no executable memory")

// Code is executable memory. It is freed when it becomes unreachable.
type Code struct{ text []byte }

// Load copies kernels, each to the next multiple of 64, to pages that are first writable and then executable, never both.
func Load(kernels ...[]byte) (*Code, error) {
	room := func(kernel []byte) int { return (len(kernel) + 63) &^ 63 }
	size := 0
	for _, kernel := range kernels {
		size += room(kernel)
	}
	pages, err := mapCode(size, func(pages []byte) {
		for _, kernel := range kernels {
			copy(pages, kernel)
			pages = pages[room(kernel):]
		}
	})
	if err != nil {
		return nil, err
	}
	code := &Code{pages}
	runtime.AddCleanup(code, unmap, pages)
	return code, nil
}

// Calls is a list of kernel calls. Each is a header, which is the kernel's offset in the code shifted left
// by 8 with the call's length in bytes below it, and then one word for each address.
type Calls []uint64

// Append adds a call.
func (c Calls) Append(kernel int, addresses ...uint64) Calls {
	return append(append(c, uint64(kernel)<<8|uint64(8+8*len(addresses))), addresses...)
}

// MaxSpaces is the most base addresses that calls can name.
const MaxSpaces = 1 << 16

// Address returns the word for an offset from one of the base addresses.
func Address(space, offset int) uint64 { return uint64(offset)<<16 | uint64(space) }

// Run makes the calls. The garbage collector cannot stop generated code, so they should take well under a millisecond;
// Run is not inlined because its prologue is where the collector gets its turn.
//
//go:noinline
func (c *Code) Run(calls Calls, bases []unsafe.Pointer) {
	enter(&c.text[0], &calls[0], 8*len(calls), &bases[0])
	runtime.KeepAlive(c)
}

// Memory is zeroed memory outside the Go heap, aligned to a cache line. It is freed when it becomes unreachable.
type Memory struct {
	Bytes []byte
	free  func()
}

// Free releases the memory at once. Nothing may use it afterwards.
func (m *Memory) Free() {
	if m.free != nil {
		m.free()
	}
	*m = Memory{}
}

// smallMemory is the size below which the Go heap is quicker than a mapping.
const smallMemory = 256 << 10

// Allocate returns size bytes, in huge pages where the system has them.
func Allocate(size int) *Memory {
	if size >= smallMemory {
		if pages, usable, err := mapData(size); err == nil {
			memory := &Memory{Bytes: usable}
			cleanup := runtime.AddCleanup(memory, unmap, pages)
			memory.free = func() {
				cleanup.Stop()
				unmap(pages)
			}
			return memory
		}
	}
	return &Memory{Bytes: alignTo(make([]byte, size+64), 64)[:size]}
}

func alignTo(data []byte, alignment uintptr) []byte {
	return data[-uintptr(unsafe.Pointer(&data[0]))&(alignment-1):]
}
