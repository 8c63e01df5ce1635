// Package native holds what depends on the machine that quern runs on: its instruction sets,
// executable memory, and the way into generated code.
package native

import (
	"embed"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"unsafe"

	"github.com/quern-ml/quern/internal/kernel/isa"
	"github.com/quern-ml/quern/internal/kernel/portable"
)

// Targets returns the instruction sets that can run here, best first. The last is plain Go,
// which is the only one if the system forbids executable memory.
var Targets = sync.OnceValue(func() []*isa.Target {
	targets := supported()
	if len(targets) > 0 {
		if _, err := Load(targets[0], targets[0].New().Finish()); err != nil {
			targets = nil
		}
	}
	return append(targets, portable.Go)
})

// Best returns the instruction set that $QUERN_ISA names, or the best one if that is not set.
func Best() (*isa.Target, error) {
	name := os.Getenv("QUERN_ISA")
	var names []string
	for _, target := range Targets() {
		if names = append(names, target.Name); name == "" || name == target.Name {
			return target, nil
		}
	}
	return nil, fmt.Errorf("QUERN_ISA is %q, but this machine runs only %s", name, strings.Join(names, ", "))
}

// Entry holds the assembly files that call into kernels, for compiled packages.
//
//go:embed enter_amd64.s enter_arm64.s
var Entry embed.FS

var errNoExecutableMemory = errors.New("this system gives no executable memory")

// Code is kernels that can be called. Its executable memory is freed when it becomes unreachable.
type Code struct {
	text        []byte
	interpreted bool
}

// Join lays kernels out in zeroed memory of at least JoinedSize, each at the next multiple of 64.
func Join(text []byte, kernels [][]byte) {
	for i, kernel := range kernels {
		copy(text, kernel)
		text = text[JoinedSize(kernels[i:i+1]):]
	}
}

// JoinedSize returns the bytes that Join needs.
func JoinedSize(kernels [][]byte) int {
	size := 0
	for _, kernel := range kernels {
		size += (len(kernel) + 63) &^ 63
	}
	return size
}

// Load joins kernels in pages that are first writable and then executable, never both.
func Load(target *isa.Target, kernels ...[]byte) (*Code, error) {
	if target == portable.Go {
		text := alignTo(make([]byte, JoinedSize(kernels)+64), 64)
		Join(text, kernels)
		return &Code{text, true}, nil
	}
	pages, err := mapCode(JoinedSize(kernels), func(pages []byte) { Join(pages, kernels) })
	if err != nil {
		return nil, err
	}
	code := &Code{text: pages}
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
	if c.interpreted {
		portable.Run(c.text, calls, bases)
		return
	}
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
