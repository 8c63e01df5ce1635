// Package support is the part of a compiled model's package that is the same for every model.
// Its files are copied there, so they depend on the standard library alone.
package support

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"sync"
	"unsafe"
)

// Tensor describes an input or an output.
type Tensor struct {
	Name  string
	Shape []int
	// If Scale is not 0, a stored integer q stands for Scale × (q − ZeroPoint).
	Scale     float64
	ZeroPoint int
}

// program is the model for one instruction set.
type program struct {
	name   string
	usable func() bool
	// call makes a list of calls to the program's kernels.
	call           func(calls []uint64, bases []unsafe.Pointer)
	weights, calls string
	batches        []batch
	arena          int
	// rearranged says that only the last program carries NaN and infinity to the right places.
	rearranged bool

	once          sync.Once
	loadedWeights []byte
	loadedCalls   []uint64
	workspaces    sync.Pool
}

// batch is the next words of the calls, few enough not to hold up the garbage collector.
// If it has a function, they are the addresses of that function's operands.
type batch struct {
	words    int
	function func(operands []unsafe.Pointer) error
}

// port is a caller's slice.
type port struct {
	data   unsafe.Pointer
	length int
	float  bool
}

func portOf[T any](elements []T) port {
	_, float := any(elements[:0:0]).([]float32)
	return port{unsafe.Pointer(unsafe.SliceData(elements)), len(elements), float}
}

type workspace struct {
	bases    []unsafe.Pointer
	operands [3]unsafe.Pointer
}

// model runs the first usable one of its programs. The last is plain Go.
type model struct {
	inputs   int
	names    []string
	lengths  []int
	programs []*program

	once sync.Once
	best *program
}

func (m *model) program() *program {
	m.once.Do(func() { m.best = m.programs[slices.IndexFunc(m.programs, func(p *program) bool { return p.usable() })] })
	return m.best
}

func (m *model) run(ports ...port) error {
	for i, p := range ports {
		if p.length != m.lengths[i] {
			return fmt.Errorf("%q needs %d elements, not %d", m.names[i], m.lengths[i], p.length)
		}
	}
	best := m.program()
	if err := best.run(ports); err != nil || !best.rearranged {
		return err
	}
	suspects := ports[m.inputs:]
	if slices.ContainsFunc(suspects, func(p port) bool { return !p.float }) {
		suspects = ports
	}
	if slices.ContainsFunc(suspects, port.notFinite) {
		return m.programs[len(m.programs)-1].run(ports)
	}
	return nil
}

func (p port) notFinite() bool {
	return p.float && slices.ContainsFunc(unsafe.Slice((*float32)(p.data), p.length), func(x float32) bool {
		return math.Float32bits(x)<<1>>24 == math.MaxUint8
	})
}

func (p *program) load() {
	p.loadedWeights = aligned(p.weights, len(p.weights))
	for calls := []byte(p.calls); len(calls) > 0; calls = calls[8:] {
		p.loadedCalls = append(p.loadedCalls, binary.LittleEndian.Uint64(calls))
	}
}

// aligned returns memory that starts with some bytes at a cache line, or at a huge page if it is large.
func aligned(content string, size int) []byte {
	const hugePage = 2 << 20
	alignment := 64
	if size >= hugePage/8 {
		alignment = hugePage
	}
	rounded := (size + alignment) &^ (alignment - 1)
	memory := make([]byte, rounded+alignment)
	memory = memory[-int(uintptr(unsafe.Pointer(&memory[0])))&(alignment-1):][:rounded]
	if alignment == hugePage {
		adviseHuge(memory)
	}
	copy(memory, content)
	return memory
}

func (p *program) run(ports []port) error {
	p.once.Do(p.load)
	w, _ := p.workspaces.Get().(*workspace)
	if w == nil {
		w = &workspace{bases: make([]unsafe.Pointer, 2+len(ports))}
		w.bases[0], w.bases[1] = unsafe.Pointer(&aligned("", p.arena)[0]), unsafe.Pointer(&p.loadedWeights[0])
	}
	defer p.workspaces.Put(w)
	defer clear(w.bases[2:])
	for i, port := range ports {
		w.bases[2+i] = port.data
	}
	rest := p.loadedCalls
	for _, b := range p.batches {
		words := rest[:b.words]
		if rest = rest[b.words:]; b.function == nil {
			p.call(words, w.bases)
			continue
		}
		for i, address := range words {
			w.operands[i] = unsafe.Add(w.bases[uint16(address)], address>>16)
		}
		if err := b.function(w.operands[:]); err != nil {
			return err
		}
	}
	return nil
}

// gather picks rows of some bytes from each of some tables.
func gather[Index int32 | int64](layer string, tables, rows, rowBytes, count int) func([]unsafe.Pointer) error {
	return func(operands []unsafe.Pointer) error {
		from, to := unsafe.Slice((*byte)(operands[0]), tables*rows*rowBytes), unsafe.Slice((*byte)(operands[2]), tables*count*rowBytes)
		for table := range tables {
			for _, index := range unsafe.Slice((*Index)(operands[1]), count) {
				if index < 0 || int64(index) >= int64(rows) {
					return fmt.Errorf("%q: index %d is out of range for an axis of %d", layer, index, rows)
				}
				to = to[copy(to[:rowBytes], from[(table*rows+int(index))*rowBytes:]):]
			}
		}
		return nil
	}
}

// resize converts between integer types.
func resize[From, To int32 | int64](count int) func([]unsafe.Pointer) error {
	return func(operands []unsafe.Pointer) error {
		to := unsafe.Slice((*To)(operands[1]), count)
		for i, n := range unsafe.Slice((*From)(operands[0]), count) {
			to[i] = To(n)
		}
		return nil
	}
}
