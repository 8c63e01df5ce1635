package amd64

import (
	"github.com/quern-ml/quern/internal/kernel/isa"
	"github.com/quern-ml/quern/tensor"
)

// Where VEX and EVEX give one opcode two names, it has the VEX one here.
var (
	vmovupsLoad  = opcode{pNone, t0F, 0x10, false, 0}
	vmovupsStore = opcode{pNone, t0F, 0x11, false, 0}
	vmovaps      = opcode{pNone, t0F, 0x28, false, 0}
	vmovdLoad    = opcode{p66, t0F, 0x6E, false, 4}
	vmovdStore   = opcode{p66, t0F, 0x7E, false, 4}
	vmovqLoad    = opcode{pF2, t0F, 0x10, true, 8} // vmovsd
	vmovqStore   = opcode{pF2, t0F, 0x11, true, 8}
	vmovdqu8Load = opcode{pF2, t0F, 0x6F, false, 0}
	vmovdqu8Save = opcode{pF2, t0F, 0x7F, false, 0}

	vpbroadcastb    = opcode{p66, t0F38, 0x78, false, 1}
	vpbroadcastw    = opcode{p66, t0F38, 0x79, false, 2}
	vbroadcastss    = opcode{p66, t0F38, 0x18, false, 4}
	vbroadcastf32x2 = opcode{p66, t0F38, 0x19, false, 8} // vbroadcastsd
	vbroadcastf128  = opcode{p66, t0F38, 0x1A, false, 16}
	vbroadcastf32x8 = opcode{p66, t0F38, 0x1B, false, 32}

	vinserti128   = opcode{p66, t0F3A, 0x38, false, 16}
	vextracti128  = opcode{p66, t0F3A, 0x39, false, 16}
	vextracti32x8 = opcode{p66, t0F3A, 0x3B, false, 32}
	vpinsrb       = opcode{p66, t0F3A, 0x20, false, 1}
	vpinsrw       = opcode{p66, t0F, 0xC4, false, 2}
	vpinsrd       = opcode{p66, t0F3A, 0x22, false, 4}
	vpinsrq       = opcode{p66, t0F3A, 0x22, true, 8}
	vpextrb       = opcode{p66, t0F3A, 0x14, false, 1}
	vpextrw       = opcode{p66, t0F3A, 0x15, false, 2}
	vpextrd       = opcode{p66, t0F3A, 0x16, false, 4}
	vpextrq       = opcode{p66, t0F3A, 0x16, true, 8}

	vcvtdq2ps  = opcode{pNone, t0F, 0x5B, false, 0}
	vcvtps2dq  = opcode{p66, t0F, 0x5B, false, 0}
	vsqrtps    = opcode{pNone, t0F, 0x51, false, 0}
	vroundps   = opcode{p66, t0F3A, 0x08, false, 0}
	vreduceps  = opcode{p66, t0F3A, 0x56, false, 0}
	vpshiftd   = opcode{p66, t0F, 0x72, false, 0} // the reg field picks the direction
	vcmpps     = opcode{pNone, t0F, 0xC2, false, 0}
	vblendvps  = opcode{p66, t0F3A, 0x4A, false, 0}
	vblendmps  = opcode{p66, t0F38, 0x65, false, 0}
	vfmadd132  = opcode{p66, t0F38, 0x98, false, 0}
	vfmadd213  = opcode{p66, t0F38, 0xA8, false, 0}
	vfmadd231  = opcode{p66, t0F38, 0xB8, false, 0}
	vpaddd     = opcode{p66, t0F, 0xFE, false, 0}
	vpsubb     = opcode{p66, t0F, 0xF8, false, 0}
	vpsubsb    = opcode{p66, t0F, 0xE8, false, 0}
	vpshufb    = opcode{p66, t0F38, 0x00, false, 0}
	vpcmpeqd   = opcode{p66, t0F, 0x76, false, 0}
	vpmaddwd   = opcode{p66, t0F, 0xF5, false, 0}
	vpdpbusd   = opcode{p66, t0F38, 0x50, false, 0}
	vpdpwssd   = opcode{p66, t0F38, 0x52, false, 0}
	vgatherdps = opcode{p66, t0F38, 0x92, false, 4}

	vpackssdw  = opcode{p66, t0F, 0x6B, false, 0}
	vpacksswb  = opcode{p66, t0F, 0x63, false, 0}
	vpackuswb  = opcode{p66, t0F, 0x67, false, 0}
	vunpcklps  = opcode{pNone, t0F, 0x14, false, 0}
	vunpckhps  = opcode{pNone, t0F, 0x15, false, 0}
	vshufps    = opcode{pNone, t0F, 0xC6, false, 0}
	vperm2f128 = opcode{p66, t0F3A, 0x06, false, 0}
	vpermq     = opcode{p66, t0F3A, 0x00, true, 0}
	vpermd     = opcode{p66, t0F38, 0x36, false, 0}
	vpermb     = opcode{p66, t0F38, 0x8D, false, 0}
	vpermi2b   = opcode{p66, t0F38, 0x75, false, 0}
	vpermi2d   = opcode{p66, t0F38, 0x76, false, 0}
	vpmovb2m   = opcode{pF3, t0F38, 0x29, false, 0}

	kmovq  = opcode{pNone, t0F, 0x90, true, 8}
	knotq  = opcode{pNone, t0F, 0x44, true, 0}
	kxnorw = opcode{pNone, t0F, 0x46, false, 0}
)

var binaryOpcodes = [...]opcode{
	isa.Add: {pNone, t0F, 0x58, false, 0}, isa.Sub: {pNone, t0F, 0x5C, false, 0},
	isa.Mul: {pNone, t0F, 0x59, false, 0}, isa.Div: {pNone, t0F, 0x5E, false, 0},
	// These give their second operand if either is NaN.
	isa.Max: {pNone, t0F, 0x5F, false, 0}, isa.AtLeast: {pNone, t0F, 0x5F, false, 0},
	isa.Min: {pNone, t0F, 0x5D, false, 0}, isa.AtMost: {pNone, t0F, 0x5D, false, 0},
	isa.Scale:    {p66, t0F38, 0x2C, false, 0},
	isa.MulInt32: {p66, t0F38, 0x40, false, 0}, isa.MaxInt32: {p66, t0F38, 0x3D, false, 0}, isa.MinInt32: {p66, t0F38, 0x39, false, 0},
	isa.ShiftLeft: {p66, t0F38, 0x47, false, 0}, isa.ShiftRight: {p66, t0F38, 0x46, false, 0},
	isa.SubInt32: {p66, t0F, 0xFA, false, 0},
	isa.AddInt32: vpaddd,
	isa.And:      {pNone, t0F, 0x54, false, 0}, isa.Or: {pNone, t0F, 0x56, false, 0}, isa.Xor: {pNone, t0F, 0x57, false, 0},
}

// widen holds vpmovsxbd, vpmovzxbd and vpmovsxwd.
var widen = [...]opcode{
	tensor.Int8: {p66, t0F38, 0x21, false, -2}, tensor.Uint8: {p66, t0F38, 0x31, false, -2}, tensor.Int16: {p66, t0F38, 0x23, false, -1},
}

// repeat fills a vector with copies of 4×split bytes.
var repeat = [...]opcode{1: vbroadcastss, 2: vbroadcastf32x2, 4: vbroadcastf128, 8: vbroadcastf32x8}

// The immediates of vroundps, with the inexact exception off, and of vcmpps, in their quiet forms.
var (
	roundings  = [...]byte{isa.RoundEven: 8, isa.Floor: 9, isa.Ceil: 10, isa.Trunc: 11}
	predicates = [...]byte{isa.Equal: 0x00, isa.Less: 0x11, isa.LessEqual: 0x12}
)

const unordered = 0x03
