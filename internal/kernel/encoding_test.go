package kernel

import (
	"encoding/hex"
	"strings"
	"testing"

	"github.com/quern-ml/quern/internal/kernel/amd64"
	"github.com/quern-ml/quern/internal/kernel/arm64"
	"github.com/quern-ml/quern/internal/kernel/isa"
	"github.com/quern-ml/quern/tensor"
)

// The engine's tests run every kernel. This table pins the forms of operand, on any machine, to bytes that LLVM assembles from the text.
func TestEncodings(t *testing.T) {
	at := func(base isa.Ptr, offset int) isa.Mem { return isa.Mem{Base: base, Offset: offset} }
	splat := func(m isa.Mem) isa.Src { return isa.Src{Place: isa.Splat, Mem: m} }
	for _, c := range []struct {
		target      *isa.Target
		text, bytes string
		emit        func(a isa.Assembler)
	}{
		{amd64.AVX2, "vaddps ymm1, ymm2, ymm3", "c5ec58cb", func(a isa.Assembler) { a.Binary(isa.Add, 1, 2, isa.Vec(3).Src()) }},
		{amd64.AVX2, "vfmadd231ps ymm9, ymm2, [r12+64]", "c4426db84c2440", func(a isa.Assembler) { a.Dot(tensor.Float32, 9, 2, at(7, 64).Src()) }},
		{amd64.AVX2, "vbroadcastss ymm0, [r13]", "c4c27d184500", func(a isa.Assembler) { a.Move(0, splat(at(8, 0))) }},
		{amd64.AVX2, "vmovd [rcx-200], xmm14", "c5797eb138ffffff", func(a isa.Assembler) { a.StoreBytes(at(0, -200), 14, 4) }},
		{amd64.AVX2, "add r8, 4096", "4981c000100000", func(a isa.Assembler) { a.Advance(3, 4096) }},
		{amd64.AVX512, "vpdpbusd zmm30, zmm17, zmm24", "6202754050f0", func(a isa.Assembler) { a.Dot(tensor.Uint8, 30, 17, isa.Vec(24).Src()) }},
		{amd64.AVX512, "vmulps zmm1, zmm2, [rdx+8128]", "62f16c48594a7f", func(a isa.Assembler) { a.Binary(isa.Mul, 1, 2, at(1, 127*64).Src()) }},
		{amd64.AVX512, "vmulps zmm1, zmm2, [rdx+96]", "62f16c48598a60000000", func(a isa.Assembler) { a.Binary(isa.Mul, 1, 2, at(1, 96).Src()) }},
		{amd64.AVX512, "vsubps zmm8, zmm9, [r15+12]{1to16}", "625134585c4703", func(a isa.Assembler) { a.Binary(isa.Sub, 8, 9, splat(at(10, 12))) }},
		{amd64.AVX512, "vpmovzxbd zmm20, [rbx+32]; vcvtdq2ps zmm20, zmm20", "62e27d4831630262a17c485be4", func(a isa.Assembler) { a.Load(20, at(2, 32), tensor.Uint8, 16) }},
		{arm64.NEON, "fmax v28.4s, v27.4s, v26.4s", "7cf73a4e", func(a isa.Assembler) { a.Binary(isa.Max, 1, 2, isa.Vec(3).Src()) }},
		{arm64.NEON, "ldr q29, [x3, #4080]", "7dfcc33d", func(a isa.Assembler) { a.Move(0, at(3, 4080).Src()) }},
		{arm64.NEON, "stur s29, [x3, #-6]; sub x17, x3, #2; st1 {v29.h}[2], [x17]", "7da01fbc710800d13d52000d", func(a isa.Assembler) { a.StoreBytes(at(3, -6), 0, 6) }},
		{arm64.NEON, "add x5, x5, #1, lsl #12; add x5, x5, #4", "a5044091a5100091", func(a isa.Assembler) { a.Advance(5, 4100) }},
		{arm64.DotProduct, "sdot v29.4s, v28.16b, v27.16b", "9d979b4e", func(a isa.Assembler) { a.Dot(tensor.Int8, 0, 1, isa.Vec(2).Src()) }},
	} {
		a := c.target.New()
		c.emit(a)
		if got := hex.EncodeToString(a.Finish()); !strings.HasPrefix(got, c.bytes) {
			t.Errorf("%s: got %.40s, want %s", c.text, got, c.bytes)
		}
	}
}
