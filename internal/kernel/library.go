package kernel

import (
	"encoding/binary"
	"unsafe"

	"github.com/quern-ml/quern/internal/kernel/expr"
	"github.com/quern-ml/quern/internal/kernel/isa"
)

// Alignment is what every kernel's offset is a multiple of.
const Alignment = 64

// Library collects a program's kernels, and generates each only once.
type Library struct {
	// Kernels holds the code in order. Each starts at the first multiple of Alignment after the one before.
	Kernels [][]byte

	target    *isa.Target
	assembler isa.Assembler
	size      int
	offsets   map[string]int
	key       key
}

// NewLibrary returns an empty library.
func NewLibrary(target *isa.Target) *Library {
	return &Library{target: target, assembler: target.New(), offsets: map[string]int{}}
}

// Add returns the offset of the code that does one kind of work over a nest. Its arguments are the operands' first addresses.
// The only error is isa.ErrTooLarge.
func (l *Library) Add(kind Generator, nest Nest) (int, error) {
	l.key = l.key[:0]
	kind.identify(&l.key)
	l.key.nest(nest)
	if offset, ok := l.offsets[string(l.key)]; ok {
		return offset, nil
	}
	code, err := generate(l.target, l.assembler, kind, nest)
	if err != nil {
		l.assembler = l.target.New()
		return 0, err
	}
	offset := l.size
	l.offsets[string(l.key)], l.Kernels = offset, append(l.Kernels, code)
	l.size += ceilDiv(len(code), Alignment) * Alignment
	return offset, nil
}

// key spells out everything that a kernel's code depends on.
type key []byte

func (k *key) ints(values ...int) {
	*k = binary.AppendUvarint(*k, uint64(len(values)))
	for _, n := range values {
		*k = binary.AppendVarint(*k, int64(n))
	}
}

func number(set bool) int {
	if set {
		return 1
	}
	return 0
}

func (k *key) nest(n Nest) {
	k.ints(n.Extents...)
	k.ints(n.Depth, len(n.Operands))
	for _, o := range n.Operands {
		k.ints(int(o.Type), o.Indexed)
		k.ints(o.Strides...)
		k.ints(o.Offsets...)
	}
	k.graph(n.Epilogue)
}

// graph tells tables apart by address. The caller's nests keep them alive.
func (k *key) graph(g *expr.Graph) {
	k.ints(len(g.Nodes), len(g.Stores))
	for _, n := range g.Nodes {
		k.ints(int(n.Kind), int(n.Op), number(n.Idle), int(n.Args[0]), int(n.Args[1]), int(n.Args[2]), int(n.Args[3]),
			int(n.Bits), n.Access.Operand, n.Access.Offset, int(uintptr(unsafe.Pointer(n.Table))))
	}
	for _, s := range g.Stores {
		k.ints(int(s.Value), s.Access.Operand, s.Access.Offset, number(s.Flip), int(uintptr(unsafe.Pointer(s.Table))))
	}
}

func (Map) identify(k *key)       { k.ints('m') }
func (Transpose) identify(k *key) { k.ints('t') }
func (b Balance) identify(k *key) { k.ints('b', b.Terms) }

func (r Reduce) identify(k *key) {
	k.ints('r', int(r.Combine), int(r.Identity), int(r.Value), number(r.Across))
	k.graph(r.Inner)
}

func (p Product) identify(k *key) {
	k.ints('p', int(p.Type), p.Panel, number(p.Packed), p.Split, p.PixelStride, number(p.Paired), p.Rest, number(p.Prefetch))
}

func (d Depthwise) identify(k *key) {
	k.ints('d', int(d.Type), d.height, d.width)
	for _, b := range d.bands {
		k.ints(b.rows...)
		k.ints(b.patterns...)
	}
}
