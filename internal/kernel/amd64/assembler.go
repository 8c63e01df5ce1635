// Package amd64 implements the kernel machine with AVX2 and with AVX-512.
//
// A kernel is entered with RDI at its call's arguments and RSI at the table of base addresses.
package amd64

import (
	"encoding/binary"
	"slices"

	"github.com/quern-ml/quern/internal/kernel/isa"
	"github.com/quern-ml/quern/tensor"
)

// assembler holds what both vector widths share.
type assembler struct {
	encoder
	scratch isa.Vec // the last register, which kernels never see
	// held is the constant in scratch, if holding; shuffles in a row then load their indices once.
	held    isa.Mem
	holding bool
}

func newAssembler(size int, scratch isa.Vec) assembler {
	return assembler{encoder: encoder{size: size}, scratch: scratch}
}

func spare(rows, vectors int) int {
	if rows == 1 {
		return 1
	}
	return vectors + 1
}

// temporary returns the scratch register, to be overwritten.
func (a *assembler) temporary() isa.Vec {
	a.holding = false
	return a.scratch
}

func (a *assembler) hold(data []byte) isa.Vec {
	if m := a.Data(data); !a.holding || a.held != m {
		a.vector(vmovupsLoad, a.scratch, 0, mem(m))
		a.held, a.holding = m, true
	}
	return a.scratch
}

func (a *assembler) Argument(p isa.Ptr, i int) {
	word, r := operand{mode: based, base: rdi, offset: 8 * i}, pointers[p]
	a.scalar(rax, word, 0x0F, 0xB7) // movzx: the space
	a.scalar(r, word, 0x8B)         // mov
	a.scalar(7, operand{base: r}, 0xC1)
	a.code = append(a.code, 16)                                                   // sar: the offset
	a.scalar(r, operand{mode: indexed, base: rsi, index: rax, scaleLog: 3}, 0x03) // add
}

func (a *assembler) Advance(p isa.Ptr, bytes int) {
	if r := (operand{base: pointers[p]}); int(int8(bytes)) == bytes {
		a.scalar(0, r, 0x83)
		a.code = append(a.code, byte(bytes))
	} else {
		a.scalar(0, r, 0x81)
		a.int32(bytes)
	}
}

func (a *assembler) AdvanceBy(p isa.Ptr, steps []int, counter isa.Ptr) {
	a.address(a.pool.Steps(steps))
	a.scalar(pointers[p], operand{mode: indexed, base: rax, index: pointers[counter], scaleLog: 3}, 0x03)
}

// address loads RAX.
func (a *assembler) address(m isa.Mem) { a.scalar(rax, mem(m), 0x8D) }

func (a *assembler) Loop(counter isa.Ptr, n int, body func()) {
	r := operand{base: pointers[counter]}
	a.scalar(0, r, 0xC7) // mov
	a.int32(n)
	top := len(a.code)
	a.holding = false
	body()
	a.scalar(1, r, 0xFF)                // dec
	a.code = append(a.code, 0x0F, 0x85) // jnz
	a.int32(top - len(a.code) - 4)
}

func (a *assembler) Prefetch(m isa.Mem) { a.scalar(2, mem(m), 0x0F, 0x18) } // prefetcht1

func (a *assembler) Data(data []byte) isa.Mem { return a.pool.Add(data, min(len(data), a.size)) }

// operand may use the scratch register.
func (a *assembler) operand(src isa.Src) operand {
	switch {
	case src.Place == isa.InRegister:
		return reg(src.Vec)
	case src.Place == isa.InMemory:
		return mem(src.Mem)
	case a.size == 64:
		if src.Place == isa.Immediate {
			src.Mem = a.pool.Repeated(src.Bits, 1)
		}
		rm := mem(src.Mem)
		rm.broadcast = true
		return rm
	case src.Place == isa.Immediate:
		return mem(a.pool.Repeated(src.Bits, 8))
	}
	a.Move(a.temporary(), src)
	return reg(a.scratch)
}

func (a *assembler) Move(dst isa.Vec, src isa.Src) {
	switch {
	case src == dst.Src():
	case src.Place == isa.InRegister:
		a.vector(vmovaps, dst, 0, reg(src.Vec))
	case src.Place == isa.InMemory:
		a.vector(vmovupsLoad, dst, 0, mem(src.Mem))
	case src.Place == isa.Splat:
		a.vector(vbroadcastss, dst, 0, mem(src.Mem))
	case src.Bits == 0:
		a.encode(binaryOpcodes[isa.Xor], dst, dst, reg(dst), sized(16))
	default:
		a.vector(vbroadcastss, dst, 0, mem(a.pool.Repeated(src.Bits, 1)))
	}
}

func (a *assembler) LoadSplat(dst isa.Vec, m isa.Mem, t tensor.DType) {
	a.vector([...]opcode{1: vpbroadcastb, 2: vpbroadcastw}[t.Size()], dst, 0, mem(m))
	a.toFloat(dst, reg(dst), t)
}

func (a *assembler) toFloat(dst isa.Vec, from operand, t tensor.DType) {
	a.vector(widen[t], dst, 0, from)
	a.vector(vcvtdq2ps, dst, 0, reg(dst))
}

// plainMove loads or stores the sizes that one plain instruction can, and reports whether it did.
func (a *assembler) plainMove(v isa.Vec, m isa.Mem, bytes int, ofVector, of8, of4 opcode) bool {
	switch bytes {
	case 64, 32, 16:
		a.encode(ofVector, v, 0, mem(m), sized(bytes))
	case 8:
		a.encode(of8, v, 0, mem(m), sized(16))
	case 4:
		a.encode(of4, v, 0, mem(m), sized(16))
	default:
		return false
	}
	return true
}

func (a *assembler) Unary(op isa.Op, dst, x isa.Vec) {
	switch op {
	case isa.Sqrt:
		a.vector(vsqrtps, dst, 0, reg(x))
	case isa.IntToFloat:
		a.vector(vcvtdq2ps, dst, 0, reg(x))
	case isa.Fraction:
		a.encode(vreduceps, dst, 0, reg(x), imm(roundings[isa.RoundEven]))
	case isa.FloatToInt:
		a.vector(vcvtps2dq, dst, 0, reg(x))
	case isa.ShiftLeft23:
		a.encode(vpshiftd, 6, dst, reg(x), imm(23))
	case isa.ShiftRight23:
		a.encode(vpshiftd, 2, dst, reg(x), imm(23))
	default:
		a.encode(vroundps, dst, 0, reg(x), imm(roundings[op]))
	}
}

func (a *assembler) MulAdd(dst, x isa.Vec, y, z isa.Src) {
	switch {
	case z == dst.Src():
		a.vector(vfmadd231, dst, x, a.operand(y))
	case y == dst.Src():
		a.vector(vfmadd213, dst, x, a.operand(z))
	case dst == x && y.Place == isa.InRegister:
		a.vector(vfmadd213, dst, y.Vec, a.operand(z))
	case dst == x:
		a.vector(vfmadd132, dst, z.Vec, a.operand(y))
	case y.Place == isa.InRegister:
		a.Move(dst, z)
		a.vector(vfmadd231, dst, x, reg(y.Vec))
	default:
		a.Move(dst, y)
		a.vector(vfmadd213, dst, x, reg(z.Vec))
	}
}

func (a *assembler) Dot(t tensor.DType, sum, x isa.Vec, w isa.Src) {
	switch {
	case t == tensor.Float32:
		a.vector(vfmadd231, sum, x, a.operand(w))
	case t == tensor.Uint8:
		a.vector(vpdpbusd, sum, x, a.operand(w))
	case a.size == 64:
		a.vector(vpdpwssd, sum, x, a.operand(w))
	default:
		a.vector(vpmaddwd, a.temporary(), x, a.operand(w))
		a.vector(vpaddd, sum, sum, reg(a.scratch))
	}
}

func (a *assembler) Multiply(tile *isa.Tile) {
	x, weights := tile.Spare[0], tile.Spare[1:]
	for step := range tile.Steps {
		weight := func(j int) isa.Src { return tile.Weights.Plus(step*tile.WeightStep + j*a.size).Src() }
		if len(tile.Rows) > 1 {
			for j := range tile.Sums[0] {
				a.Move(weights[j], weight(j))
			}
			weight = func(j int) isa.Src { return weights[j].Src() }
		}
		for i, sums := range tile.Sums {
			row := tile.Rows[i].Plus(step * 4 * tile.Split)
			if a.size == 64 && len(sums) == 1 && len(tile.Rows) > 1 && tile.Split == 1 && tile.Type != tensor.Uint8 {
				a.Dot(tile.Type, sums[0], weights[0], isa.Src{Place: isa.Splat, Mem: row})
				continue
			}
			if 4*tile.Split == a.size {
				a.Move(x, row.Src())
			} else {
				a.vector(repeat[tile.Split], x, 0, mem(row))
			}
			for j, sum := range sums {
				a.Dot(tile.Type, sum, x, weight(j))
			}
		}
	}
}

// pack rounds the vectors and narrows them into the first, leaving each 128-bit part with a piece of every vector.
func (a *assembler) pack(vectors []isa.Stored, to isa.Narrowing) isa.Vec {
	for _, s := range vectors {
		a.vector(vcvtps2dq, s.Vec, 0, reg(s.Vec))
	}
	last := len(vectors) - 1
	for i := 0; i <= last; i += 2 {
		a.vector(vpackssdw, vectors[i].Vec, vectors[i].Vec, reg(vectors[min(i+1, last)].Vec))
	}
	v, second := vectors[0].Vec, reg(vectors[last&2].Vec)
	switch to.Type {
	case tensor.Int8:
		a.vector(vpacksswb, v, v, second)
	case tensor.Uint8:
		a.vector(vpackuswb, v, v, second)
	}
	if to.Flip && to.Table == nil {
		a.vector(binaryOpcodes[isa.Xor], v, v, a.operand(isa.Src{Place: isa.Immediate, Bits: 0x80808080}))
	}
	return v
}

// storeNarrow implements Store, given what undoes pack's order and what writes a part of a vector.
func (a *assembler) storeNarrow(vectors []isa.Stored, to isa.Narrowing, order func(isa.Vec), write func(m isa.Mem, v isa.Vec, start, bytes int)) {
	for group := range slices.Chunk(vectors, 4/to.Type.Size()) {
		v := a.pack(group, to)
		order(v)
		for run := range isa.Runs(group, a.size/4, to.Type.Size()) {
			write(run.Mem, v, run.Start, run.Bytes)
		}
	}
}

// gather starts Lookup: it leaves the indices in scratch and returns the table's entries as an operand.
func (a *assembler) gather(index isa.Vec, table []uint32) operand {
	a.address(a.pool.Table(table))
	a.vector(binaryOpcodes[isa.And], a.temporary(), index, a.operand(isa.Src{Place: isa.Immediate, Bits: uint32(len(table) - 1)}))
	return operand{mode: indexed, base: rax, index: register(a.scratch), scaleLog: 2}
}

func (a *assembler) Finish() []byte {
	a.code = append(a.code, 0xC5, 0xF8, 0x77, 0xC3) // vzeroupper; ret
	for len(a.code)%64 != 0 {
		a.code = append(a.code, 0xCC)
	}
	for _, f := range a.fixups {
		at := a.code[f.at:]
		binary.LittleEndian.PutUint32(at, binary.LittleEndian.Uint32(at)+uint32(len(a.code)-f.end))
	}
	finished := slices.Concat(a.code, a.pool)
	a.code, a.pool, a.fixups, a.holding = a.code[:0], a.pool[:0], a.fixups[:0], false
	return finished
}

// lanesOf returns a vector of 32-bit indices.
func lanesOf(count int, index func(lane int) int) []byte {
	data := make([]byte, 4*count)
	for lane := range count {
		data[4*lane] = byte(index(lane))
	}
	return data
}
