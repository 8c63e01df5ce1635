package amd64

import (
	"encoding/binary"

	"github.com/quern-ml/quern/internal/kernel/isa"
)

// register is a hardware register number, of whichever class the instruction takes.
type register uint8

const (
	rax register = 0
	rsi register = 6
	rdi register = 7
)

// pointers maps isa.Ptr to hardware. RAX is scratch, RSP and RBP stay Go's, and RSI and RDI come last
// because they hold the call until its arguments are loaded.
var pointers = [...]register{1, 2, 3, 8, 9, 10, 11, 12, 13, 14, 15, rsi, rdi}

// operand is the r/m part of an instruction.
type operand struct {
	mode      operandMode
	base      register
	index     register // only in indexed mode
	scaleLog  uint8
	broadcast bool
	offset    int
}

type operandMode uint8

const (
	direct operandMode = iota
	based
	indexed
	pooled
)

func reg(v isa.Vec) operand { return operand{base: register(v)} }

func mem(m isa.Mem) operand {
	if m.Base == isa.Pool {
		return operand{mode: pooled, offset: m.Offset}
	}
	return operand{mode: based, base: pointers[m.Base], offset: m.Offset}
}

// opcode is a VEX or EVEX instruction.
type opcode struct {
	prefix, table, code byte
	wide                bool
	// access is the size of a memory operand: bytes if positive, else the vector's size shifted right by −access.
	access int8
}

// Prefixes and opcode tables.
const (
	pNone, p66, pF3, pF2 = 0, 1, 2, 3
	t0F, t0F38, t0F3A    = 1, 2, 3
)

// form holds the parts of an instruction that most leave at their defaults.
type form struct {
	size    int // bytes in the vector; 0 for the target's
	mask    register
	zeroing bool
	imm     byte
	hasImm  bool
}

func imm(value byte) form { return form{imm: value, hasImm: true} }

func sized(size int) form { return form{size: size} }

func (f form) sized(size int) form { f.size = size; return f }

// encoder turns instructions into bytes.
type encoder struct {
	size   int // bytes in a vector: 32 selects VEX and 64 EVEX
	code   []byte
	pool   isa.Constants
	fixups []fixup
}

// fixup is a displacement that points into the pool, which follows the code.
type fixup struct{ at, end int }

func (e *encoder) vector(op opcode, r, v isa.Vec, rm operand) { e.encode(op, r, v, rm, form{}) }

func (e *encoder) encode(op opcode, r, v isa.Vec, rm operand, f form) {
	if f.size == 0 {
		f.size = e.size
	}
	if e.size == 64 {
		e.evex(op, register(r), register(v), rm, f)
	} else {
		e.vex(op, register(r), register(v), rm, f)
	}
}

func (rm operand) extensions() (x, b byte) {
	switch rm.mode {
	case direct:
		return byte(rm.base>>4) & 1, byte(rm.base>>3) & 1
	case indexed:
		return byte(rm.index>>3) & 1, byte(rm.base>>3) & 1
	}
	return 0, byte(rm.base>>3) & 1
}

func bit(set bool) byte {
	if set {
		return 1
	}
	return 0
}

func (e *encoder) vex(op opcode, r, v register, rm operand, f form) {
	x, b := rm.extensions()
	high := byte(r>>3) & 1
	tail := ^byte(v)&15<<3 | bit(f.size == 32)<<2 | op.prefix
	if x|b == 0 && op.table == t0F && !op.wide {
		e.code = append(e.code, 0xC5, (high^1)<<7|tail, op.code)
	} else {
		e.code = append(e.code, 0xC4, ^(high<<7|x<<6|b<<5)&0xE0|op.table, bit(op.wide)<<7|tail, op.code)
	}
	e.modRM(r, rm, 1, f)
}

func (e *encoder) evex(op opcode, r, v register, rm operand, f form) {
	x, b := rm.extensions()
	topV := byte(v>>4) & 1
	if rm.mode == indexed {
		topV |= byte(rm.index>>4) & 1
	}
	e.code = append(e.code, 0x62,
		^(byte(r>>3)&1<<7|x<<6|b<<5|byte(r>>4)&1<<4)&0xF0|op.table,
		bit(op.wide)<<7|^byte(v)&15<<3|4|op.prefix,
		bit(f.zeroing)<<7|byte(f.size>>5)<<5|bit(rm.broadcast)<<4|(topV^1)<<3|byte(f.mask),
		op.code)
	unit := int(op.access)
	if rm.broadcast {
		unit = 4
	} else if unit <= 0 {
		unit = f.size >> -unit
	}
	e.modRM(r, rm, unit, f)
}

// modRM appends the rest of an instruction. A one-byte displacement counts in units.
func (e *encoder) modRM(r register, rm operand, unit int, f form) {
	field, base := byte(r)&7<<3, byte(rm.base)&7
	switch rm.mode {
	case direct:
		e.code = append(e.code, 0xC0|field|base)
	case pooled:
		e.code = append(e.code, field|5)
		e.fixups = append(e.fixups, fixup{len(e.code), len(e.code) + 4 + int(bit(f.hasImm))})
		e.int32(rm.offset)
	default:
		var mod byte = 0x80
		if rm.offset == 0 && base != 5 {
			mod = 0
		} else if rm.offset&(unit-1) == 0 && -128*unit <= rm.offset && rm.offset <= 127*unit {
			mod = 0x40
		}
		switch {
		case rm.mode == indexed:
			e.code = append(e.code, mod|field|4, rm.scaleLog<<6|byte(rm.index)&7<<3|base)
		case base == 4:
			e.code = append(e.code, mod|field|4, 0x24)
		default:
			e.code = append(e.code, mod|field|base)
		}
		switch mod {
		case 0x40:
			e.code = append(e.code, byte(rm.offset/unit))
		case 0x80:
			e.int32(rm.offset)
		}
	}
	if f.hasImm {
		e.code = append(e.code, f.imm)
	}
}

func (e *encoder) int32(n int) {
	if int(int32(n)) != n {
		panic(isa.ErrTooLarge)
	}
	e.code = binary.LittleEndian.AppendUint32(e.code, uint32(n))
}

// scalar appends a 64-bit integer instruction. r is a register or the opcode's extension.
func (e *encoder) scalar(r register, rm operand, code ...byte) {
	x, b := rm.extensions()
	e.code = append(append(e.code, 0x48|byte(r>>3)<<2|x<<1|b), code...)
	e.modRM(r, rm, 1, form{})
}
