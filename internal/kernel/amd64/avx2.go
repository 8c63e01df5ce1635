package amd64

import (
	"github.com/quern-ml/quern/internal/kernel/isa"
	"github.com/quern-ml/quern/tensor"
)

// AVX2 needs AVX2 and FMA. It multiplies integers as 16-bit pairs, because vpmaddubsw can saturate.
var AVX2 = &isa.Target{
	Name: "avx2", Lanes: 8, Vectors: 15, Pointers: len(pointers), Cache: 512 << 10, ByteTables: true, Split: true, Stride: 1, Spare: spare,
	New: func() isa.Assembler { return &avx2{newAssembler(32, 15)} },
}

type avx2 struct{ assembler }

var (
	inserts  = [...]opcode{1: vpinsrb, 2: vpinsrw, 4: vpinsrd, 8: vpinsrq}
	extracts = [...]opcode{1: vpextrb, 2: vpextrw, 4: vpextrd, 8: vpextrq}

	avx2ByteOrder = lanesOf(8, func(lane int) int { return lane/2 + lane%2*4 })
)

func (a *avx2) LoadBytes(dst isa.Vec, m isa.Mem, bytes int) {
	if a.plainMove(dst, m, bytes, vmovupsLoad, vmovqLoad, vmovdLoad) {
		return
	}
	if bytes > 16 {
		a.LoadBytes(dst, m, 16)
		a.LoadBytes(a.temporary(), m.Plus(16), bytes-16)
		a.encode(vinserti128, dst, dst, reg(a.scratch), imm(1))
		return
	}
	a.Move(dst, isa.Src{Place: isa.Immediate})
	for at, size := range isa.Pieces(0, bytes) {
		a.encode(inserts[size], dst, dst, mem(m.Plus(at)), imm(byte(at/size)).sized(16))
	}
}

func (a *avx2) StoreBytes(m isa.Mem, src isa.Vec, bytes int) { a.storePart(m, src, 0, bytes) }

func (a *avx2) storePart(m isa.Mem, v isa.Vec, start, bytes int) {
	switch {
	case start == 0 && a.plainMove(v, m, bytes, vmovupsStore, vmovqStore, vmovdStore):
	case start == 16 && bytes == 16:
		a.encode(vextracti128, v, 0, mem(m), imm(1))
	case start >= 16:
		a.encode(vextracti128, v, 0, reg(a.temporary()), imm(1))
		a.storePart(m, a.scratch, start-16, bytes)
	case start+bytes > 16:
		a.storePart(m, v, start, 16-start)
		a.storePart(m.Plus(16-start), v, 16, start+bytes-16)
	default:
		for at, size := range isa.Pieces(start, start+bytes) {
			a.encode(extracts[size], v, 0, mem(m.Plus(at-start)), imm(byte(at/size)).sized(16))
		}
	}
}

func (a *avx2) Load(dst isa.Vec, m isa.Mem, t tensor.DType, lanes int) {
	from := mem(m)
	if lanes < 8 {
		a.LoadBytes(dst, m, lanes*t.Size())
		from = reg(dst)
	}
	a.toFloat(dst, from, t)
}

func (a *avx2) Store(vectors []isa.Stored, to isa.Narrowing) {
	a.storeNarrow(vectors, to, func(v isa.Vec) {
		if to.Type == tensor.Int16 {
			a.encode(vpermq, v, 0, reg(v), imm(0b11_01_10_00))
		} else {
			a.vector(vpermd, v, a.hold(avx2ByteOrder), reg(v))
		}
		if to.Table != nil {
			a.translate(v, to.Spare, to.Table)
		}
	}, a.storePart)
}

// translate looks bytes up sixteen entries at a time. vpshufb gives 0 for a negative index, so as the index falls by 16
// a step, row k answers for high digits from k on: up to k+7 while it wraps, and up to 15 once it saturates.
// Each row is stored XORed with the earlier ones that answer for its digit, so that they cancel.
func (a *avx2) translate(v, result isa.Vec, table *[256]byte) {
	rows := *table
	for i := range rows {
		for k := range i / 16 {
			if k >= 8 || i/16-k < 8 {
				rows[i] ^= rows[16*k+i%16]
			}
		}
	}
	at, sixteen := a.Data(rows[:]), a.operand(isa.Src{Place: isa.Immediate, Bits: 0x10101010})
	a.Move(result, isa.Src{Place: isa.Immediate})
	for k := range 16 {
		if k > 8 {
			a.vector(vpsubsb, v, v, sixteen)
		} else if k > 0 {
			a.vector(vpsubb, v, v, sixteen)
		}
		a.vector(vbroadcastf128, a.temporary(), 0, mem(at.Plus(16*k)))
		a.vector(vpshufb, a.scratch, a.scratch, reg(v))
		a.vector(binaryOpcodes[isa.Xor], result, result, reg(a.scratch))
	}
	a.Move(v, result.Src())
}

func (a *avx2) Interleave(isa.Vec, []isa.Mem) { panic("amd64: AVX2 does not interleave") }

func (a *avx2) Binary(op isa.Op, dst, x isa.Vec, y isa.Src) {
	if op != isa.Max && op != isa.Min {
		a.vector(binaryOpcodes[op], dst, x, a.operand(y))
		return
	}
	// The instruction drops a NaN in x. All ones is a NaN, so OR in the mask of where x has one.
	a.vector(binaryOpcodes[op], a.temporary(), x, a.operand(y))
	a.encode(vcmpps, dst, x, reg(x), imm(unordered))
	a.vector(binaryOpcodes[isa.Or], dst, dst, reg(a.scratch))
}

func (a *avx2) Select(compare isa.Op, dst, x isa.Vec, y isa.Src, yes, no isa.Vec) {
	a.encode(vcmpps, a.temporary(), x, a.operand(y), imm(predicates[compare]))
	a.encode(vblendvps, dst, no, reg(yes), imm(byte(a.scratch)<<4))
}

// Lookup uses index for the gather's mask.
func (a *avx2) Lookup(dst, index isa.Vec, table []uint32) {
	entries := a.gather(index, table)
	a.vector(vpcmpeqd, index, index, reg(index))
	a.Move(dst, isa.Src{Place: isa.Immediate})
	a.vector(vgatherdps, dst, index, entries)
}

func (a *avx2) Shuffle(op isa.Op, dst, x, y isa.Vec) {
	if op == isa.EvenLanes || op == isa.OddLanes {
		a.encode(vshufps, dst, x, reg(y), imm(0x88+0x55*bit(op == isa.OddLanes)))
		a.encode(vpermq, dst, 0, reg(dst), imm(0b11_01_10_00))
		return
	}
	a.vector(vunpcklps, dst, x, reg(y))
	a.vector(vunpckhps, a.temporary(), x, reg(y))
	a.encode(vperm2f128, dst, dst, reg(a.scratch), imm(0x20+0x11*bit(op == isa.ZipHigh)))
}
