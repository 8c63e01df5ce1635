package amd64

import (
	"encoding/binary"
	"slices"

	"github.com/quern-ml/quern/internal/kernel/isa"
	"github.com/quern-ml/quern/tensor"
)

// AVX512 needs AVX-512 F, BW, DQ, VL, VBMI and VNNI: Ice Lake, Zen 4 or later.
var AVX512 = &isa.Target{
	Name: "avx512", Lanes: 16, Vectors: 31, Pointers: len(pointers), Cache: 1 << 20,
	Bytes: tensor.Uint8, ByteTables: true, Interleaves: true, Scales: true, Split: true, Stride: 1, Spare: spare,
	New: func() isa.Assembler { return &avx512{assembler: newAssembler(64, 31)} },
}

// Zen is AVX512 on AMD's cores.
var Zen = func() *isa.Target {
	target := *AVX512
	target.Name, target.Adders = "avx512-zen", true
	return &target
}()

type avx512 struct {
	assembler
	masks []uint64 // what k1, k2 … hold from the kernel's start
}

// scratchMask is the mask register for comparisons, and for constants once the others are taken.
const scratchMask = 7

var (
	avx512ByteOrder = lanesOf(16, func(lane int) int { return lane/4 + lane%4*4 })
	avx512WordOrder = lanesOf(16, func(lane int) int { return lane/8*2 + lane%8/2*4 + lane%2 })
	avx512Shuffles  = map[isa.Op][]byte{
		isa.ZipLow:    lanesOf(16, func(lane int) int { return lane/2 + lane%2*16 }),
		isa.ZipHigh:   lanesOf(16, func(lane int) int { return 8 + lane/2 + lane%2*16 }),
		isa.EvenLanes: lanesOf(16, func(lane int) int { return 2 * lane }),
		isa.OddLanes:  lanesOf(16, func(lane int) int { return 2*lane + 1 }),
	}
	avx512Interleave = func() []byte {
		indices := make([]byte, 64)
		for i := range indices {
			indices[i] = byte(i/4 + i%4*16)
		}
		return indices
	}()
)

// mask returns a register with count bits set, from start on.
func (a *avx512) mask(start, count int) register {
	bits := ^uint64(0) >> (64 - count) << start
	if i := slices.Index(a.masks, bits); i >= 0 {
		return register(i + 1)
	}
	if len(a.masks) < scratchMask-1 {
		a.masks = append(a.masks, bits)
		return register(len(a.masks))
	}
	a.loadMask(scratchMask, bits)
	return scratchMask
}

func (a *avx512) loadMask(k register, bits uint64) {
	a.vex(kmovq, k, 0, mem(a.Data(binary.LittleEndian.AppendUint64(nil, bits))), sized(16))
}

// Finish assembles the masks' loads last, and then moves them to the front.
func (a *avx512) Finish() []byte {
	body, fixups := len(a.code), len(a.fixups)
	for i, bits := range a.masks {
		a.loadMask(register(i+1), bits)
	}
	prologue := slices.Clone(a.code[body:])
	copy(a.code[len(prologue):], a.code[:body])
	copy(a.code, prologue)
	for i, f := range a.fixups {
		shift := len(prologue)
		if i >= fixups {
			shift = -body
		}
		a.fixups[i] = fixup{f.at + shift, f.end + shift}
	}
	a.masks = a.masks[:0]
	return a.assembler.Finish()
}

// narrowest returns the smallest vector that holds the bytes, since a masked access still occupies the cache lines that it skips.
func narrowest(bytes int) int {
	if bytes > 32 {
		return 64
	}
	return (bytes + 15) &^ 15
}

func (a *avx512) LoadBytes(dst isa.Vec, m isa.Mem, bytes int) {
	if !a.plainMove(dst, m, bytes, vmovupsLoad, vmovqLoad, vmovdLoad) {
		op, unit := vmovdqu8Load, 1
		if bytes%4 == 0 {
			op, unit = vmovupsLoad, 4
		}
		a.encode(op, dst, 0, mem(m), form{size: narrowest(bytes), mask: a.mask(0, bytes/unit), zeroing: true})
	}
}

func (a *avx512) StoreBytes(m isa.Mem, src isa.Vec, bytes int) { a.storePart(m, src, 0, bytes) }

func (a *avx512) storePart(m isa.Mem, v isa.Vec, start, bytes int) {
	switch {
	case start == 0 && a.plainMove(v, m, bytes, vmovupsStore, vmovqStore, vmovdStore):
	case bytes == 16:
		a.encode(vextracti128, v, 0, mem(m), imm(byte(start/16)))
	case bytes == 32 && start == 32:
		a.encode(vextracti32x8, v, 0, mem(m), imm(1))
	case bytes%4 == 0:
		a.encode(vmovupsStore, v, 0, mem(m.Plus(-start)), form{size: narrowest(start + bytes), mask: a.mask(start/4, bytes/4)})
	default:
		a.encode(vmovdqu8Save, v, 0, mem(m.Plus(-start)), form{size: narrowest(start + bytes), mask: a.mask(start, bytes)})
	}
}

func (a *avx512) Load(dst isa.Vec, m isa.Mem, t tensor.DType, lanes int) {
	from := mem(m)
	if lanes < 16 {
		a.LoadBytes(dst, m, lanes*t.Size())
		from = reg(dst)
	}
	a.toFloat(dst, from, t)
}

func (a *avx512) Store(vectors []isa.Stored, to isa.Narrowing) {
	order := avx512ByteOrder
	if to.Type == tensor.Int16 {
		order = avx512WordOrder
	}
	a.storeNarrow(vectors, to, func(v isa.Vec) {
		a.vector(vpermd, v, a.hold(order), reg(v))
		if to.Table != nil {
			a.translate(v, to.Table)
		}
	}, a.storePart)
}

// translate looks up the bytes with their top bit set in the table's upper half, and then the others in its lower half.
func (a *avx512) translate(v isa.Vec, table *[256]byte) {
	quarters := a.Data(table[:])
	a.vector(vpmovb2m, scratchMask, 0, reg(v))
	for _, half := range [...]int{128, 0} {
		if half == 0 {
			a.vex(knotq, scratchMask, 0, reg(scratchMask), sized(16))
		}
		a.Move(a.temporary(), quarters.Plus(half).Src())
		a.encode(vpermi2b, v, a.scratch, mem(quarters.Plus(half+64)), form{mask: scratchMask})
	}
}

func (a *avx512) Interleave(dst isa.Vec, rows []isa.Mem) {
	a.LoadBytes(dst, rows[0], 16)
	for i, row := range rows[1:] {
		a.encode(vbroadcastf128, dst, 0, mem(row), form{mask: a.mask(4*i+4, 4)})
	}
	a.vector(vpermb, dst, a.hold(avx512Interleave), reg(dst))
}

func (a *avx512) Binary(op isa.Op, dst, x isa.Vec, y isa.Src) {
	if op != isa.Max && op != isa.Min {
		a.vector(binaryOpcodes[op], dst, x, a.operand(y))
		return
	}
	// The instruction drops a NaN in x, so those lanes keep x.
	if y == dst.Src() {
		x, y = dst, x.Src()
	}
	a.Move(dst, x.Src())
	a.encode(vcmpps, scratchMask, x, reg(x), imm(predicates[isa.Equal]))
	a.encode(binaryOpcodes[op], dst, x, a.operand(y), form{mask: scratchMask})
}

func (a *avx512) Select(compare isa.Op, dst, x isa.Vec, y isa.Src, yes, no isa.Vec) {
	a.encode(vcmpps, scratchMask, x, a.operand(y), imm(predicates[compare]))
	a.encode(vblendmps, dst, no, reg(yes), form{mask: scratchMask})
}

func (a *avx512) Lookup(dst, index isa.Vec, table []uint32) {
	entries := a.gather(index, table)
	a.vex(kxnorw, scratchMask, 0, reg(0), sized(32))
	a.Move(dst, isa.Src{Place: isa.Immediate})
	a.encode(vgatherdps, dst, 0, entries, form{mask: scratchMask})
}

func (a *avx512) Shuffle(op isa.Op, dst, x, y isa.Vec) {
	a.Move(dst, a.Data(avx512Shuffles[op]).Src())
	a.vector(vpermi2d, dst, x, reg(y))
}
