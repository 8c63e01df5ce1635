// Package arm64 implements the kernel machine with NEON, with and without the dot-product instructions.
package arm64

import (
	"encoding/binary"
	"slices"

	"github.com/quern-ml/quern/internal/kernel/isa"
	"github.com/quern-ml/quern/tensor"
)

// NEON runs on every arm64 core. It multiplies integers as 16-bit ones.
var NEON = &isa.Target{
	Name: "neon", Lanes: 4, Vectors: vectors, Pointers: pointers, Cache: 512 << 10, Stride: 4,
	Spare: func(rows, _ int) int { return rows },
	New:   func() isa.Assembler { return &neon{} },
}

// DotProduct is NEON with SDOT.
var DotProduct = func() *isa.Target {
	target := *NEON
	target.Name, target.Bytes = "neon-dot", tensor.Int8
	return &target
}()

type neon struct {
	encoder
	// held is the constant in the register immediate, if holding.
	held    uint32
	holding bool
}

// forget is for where code joins, or an address register changes.
func (a *neon) forget() { a.isNear, a.holding = false, false }

func (a *neon) Argument(p isa.Ptr, i int) {
	a.emit(ldrH|uint32(4*i)<<10, spareX, argumentsX, 0)
	a.emit(ldrX|uint32(i)<<10, register(p), argumentsX, 0)
	a.emit(ldrXIndexed, spareX, basesX, spareX)
	a.emit(addShiftedRight16, register(p), spareX, register(p))
}

func (a *neon) Advance(p isa.Ptr, bytes int) {
	a.add(register(p), register(p), bytes)
	a.isNear = false
}

func (a *neon) AdvanceBy(p isa.Ptr, steps []int, counter isa.Ptr) {
	a.emit(ldrXIndexed, spareX, a.address(a.pool.Steps(steps)), register(counter))
	a.emit(addRegister, register(p), register(p), spareX)
	a.isNear = false
}

func (a *neon) Loop(counter isa.Ptr, n int, body func()) {
	a.moveInteger(register(counter), n)
	top := len(a.code)
	a.forget()
	body()
	a.emit(subsImmediate|1<<10, register(counter), register(counter), 0)
	a.emit(bne|relative(top-len(a.code)), 0, 0, 0)
}

func (a *neon) Prefetch(m isa.Mem) { a.emit(prfm, 0, a.address(m), 0) }

func (a *neon) Data(data []byte) isa.Mem { return a.pool.Add(data, 16) }

func (a *neon) move(dst register, src isa.Src) {
	switch {
	case src.Place == isa.InRegister:
		if from := vec(src.Vec); from != dst {
			a.emit(opcodes[isa.Or], dst, from, from)
		}
	case src.Place == isa.InMemory:
		a.transfer(load, dst, src.Mem, 16)
	case src.Place == isa.Splat:
		a.emit(ld1r|2<<10, dst, a.address(src.Mem), 0)
	case src.Bits == 0:
		a.emit(moviZero, dst, 0, 0)
	default:
		a.pooled(ldrLiteral, dst, a.pool.Repeated(src.Bits, 4))
	}
}

func (a *neon) Move(dst isa.Vec, src isa.Src) { a.move(vec(dst), src) }

// operand returns a register that holds src.
func (a *neon) operand(src isa.Src) register {
	if src.Place == isa.InRegister {
		return vec(src.Vec)
	}
	if !a.holding || src.Place != isa.Immediate || src.Bits != a.held {
		a.move(immediate, src)
	}
	a.held, a.holding = src.Bits, src.Place == isa.Immediate
	return immediate
}

func (a *neon) LoadBytes(dst isa.Vec, m isa.Mem, bytes int) {
	a.transferPart(load, vec(dst), isa.Run{Mem: m, Bytes: bytes})
}

func (a *neon) StoreBytes(m isa.Mem, src isa.Vec, bytes int) {
	a.transferPart(0, vec(src), isa.Run{Mem: m, Bytes: bytes})
}

func (a *neon) Load(dst isa.Vec, m isa.Mem, t tensor.DType, lanes int) {
	a.LoadBytes(dst, m, lanes*t.Size())
	a.toFloat(vec(dst), t)
}

func (a *neon) LoadSplat(dst isa.Vec, m isa.Mem, t tensor.DType) {
	a.emit(ld1r|uint32(t.Size()/2)<<10, vec(dst), a.address(m), 0)
	a.toFloat(vec(dst), t)
}

func (a *neon) toFloat(v register, t tensor.DType) {
	switch t {
	case tensor.Int8:
		a.emit(sxtlBytes, v, v, 0)
	case tensor.Uint8:
		a.emit(uxtlBytes, v, v, 0)
	}
	a.emit(sxtlHalves, v, v, 0)
	a.emit(opcodes[isa.IntToFloat], v, v, 0)
}

func (a *neon) Store(vectors []isa.Stored, to isa.Narrowing) {
	// narrow halves the lanes of every stride-th vector, and joins each two into the first.
	narrow := func(op uint32, group []isa.Stored, stride int) {
		for i := 0; i < len(group); i += stride {
			a.emit(op|uint32(i/stride%2)*upperHalf, vec(group[i&^stride].Vec), vec(group[i].Vec), 0)
		}
	}
	for group := range slices.Chunk(vectors, 4/to.Type.Size()) {
		for _, s := range group {
			a.Unary(isa.FloatToInt, s.Vec, s.Vec)
		}
		switch narrow(sqxtnWords, group, 1); to.Type {
		case tensor.Int8:
			narrow(sqxtnHalves, group, 2)
		case tensor.Uint8:
			narrow(sqxtun, group, 2)
		}
		if to.Flip {
			a.Binary(isa.Xor, group[0].Vec, group[0].Vec, isa.Src{Place: isa.Immediate, Bits: 0x80808080})
		}
		for run := range isa.Runs(group, 4, to.Type.Size()) {
			a.transferPart(0, vec(group[0].Vec), run)
		}
	}
}

func (a *neon) Interleave(isa.Vec, []isa.Mem) { panic("arm64: NEON does not interleave") }

func (a *neon) Unary(op isa.Op, dst, x isa.Vec) { a.emit(opcodes[op], vec(dst), vec(x), 0) }

func (a *neon) Binary(op isa.Op, dst, x isa.Vec, y isa.Src) {
	second := a.operand(y)
	if op == isa.ShiftLeft || op == isa.ShiftRight { // the instruction would look only at the count's low byte
		a.emit(movi32, temporary, 0, 0)
		a.emit(umin, temporary, temporary, second)
		if second = temporary; op == isa.ShiftRight {
			a.emit(neg, second, second, 0)
		}
	}
	a.emit(opcodes[op], vec(dst), vec(x), second)
}

func (a *neon) Shuffle(op isa.Op, dst, x, y isa.Vec) { a.Binary(op, dst, x, y.Src()) }

func (a *neon) MulAdd(dst, x isa.Vec, y, z isa.Src) {
	sum := vec(dst)
	if z != dst.Src() && (x == dst || y == dst.Src()) {
		sum = temporary
	}
	a.move(sum, z)
	if a.emit(fmla, sum, vec(x), a.operand(y)); sum == temporary {
		a.emit(opcodes[isa.Or], vec(dst), sum, sum)
	}
}

func (a *neon) Select(compare isa.Op, dst, x isa.Vec, y isa.Src, yes, no isa.Vec) {
	a.emit(opcodes[compare], temporary, a.operand(y), vec(x))
	a.emit(bsl, temporary, vec(yes), vec(no))
	a.emit(opcodes[isa.Or], vec(dst), temporary, temporary)
}

func (a *neon) Lookup(dst, index isa.Vec, table []uint32) {
	a.Binary(isa.And, index, index, isa.Src{Place: isa.Immediate, Bits: uint32(len(table) - 1)})
	entries := a.address(a.pool.Table(table))
	for lane := range 4 {
		a.emit(umovLane|uint32(lane)<<19, spareX, vec(index), 0)
		a.emit(addTimes4, spareX, entries, spareX)
		a.emit(storeLane[4]|load|lanePlace(4*lane), vec(dst), spareX, 0)
	}
}

func (a *neon) Dot(t tensor.DType, sum, x isa.Vec, w isa.Src) {
	op := uint32(fmla)
	if t != tensor.Float32 {
		op = sdot
	}
	a.emit(op, vec(sum), vec(x), a.operand(w))
}

// Multiply loads up to four steps of each row at once, and multiplies by one lane of that at a time.
func (a *neon) Multiply(tile *isa.Tile) {
	a.holding = false
	for first, steps := 0, 4; first < tile.Steps; first += steps {
		for first+steps > tile.Steps {
			steps /= 2
		}
		for i, row := range tile.Rows {
			a.transfer(load, vec(tile.Spare[i]), row.Plus(4*first), 4*steps)
		}
		for step := range steps {
			for j := range tile.Sums[0] {
				a.multiplyVector(tile, j, tile.Weights.Plus((first+step)*tile.WeightStep+16*j), uint32(step))
			}
		}
	}
}

func (a *neon) multiplyVector(tile *isa.Tile, j int, weights isa.Mem, lane uint32) {
	eachRow := func(op uint32, w register) {
		for i, sums := range tile.Sums {
			a.emit(op|lane&1<<21|lane>>1<<11, vec(sums[j]), w, vec(tile.Spare[i]))
		}
	}
	if tile.Type == tensor.Int16 { // the load parts each pair, and the low bit of a 16-bit lane's number is bit 20
		a.emit(ld2Halves, temporary, a.address(weights), 0)
		eachRow(smlalLane, temporary)
		eachRow(smlalLane|1<<20, immediate)
		return
	}
	w := temporary + register(j&1)
	if a.transfer(load, w, weights, 16); tile.Type == tensor.Float32 {
		eachRow(fmlaLane, w)
	} else {
		eachRow(sdotLane, w)
	}
}

func (a *neon) Finish() []byte {
	for a.emit(ret, 0, 0, 0); len(a.code)%16 != 0; {
		a.emit(0, 0, 0, 0)
	}
	for _, f := range a.fixups {
		at, distance := a.code[f.at:], len(a.code)+f.offset-f.at
		binary.LittleEndian.PutUint32(at, binary.LittleEndian.Uint32(at)|relative(distance)|uint32(distance&3)<<29)
	}
	finished := slices.Concat(a.code, a.pool)
	*a = neon{encoder: encoder{code: a.code[:0], pool: a.pool[:0], fixups: a.fixups[:0]}}
	return finished
}
