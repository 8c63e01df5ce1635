// Package portable implements the kernel machine as a bytecode with an interpreter in plain Go.
// It runs where there is no other instruction set or no executable memory.
package portable

import (
	_ "embed"
	"slices"
	"unsafe"

	"github.com/quern-ml/quern/internal/kernel/isa"
	"github.com/quern-ml/quern/tensor"
)

// Go is the target. Its long stride spreads the cost of an instruction over many multiplications.
var Go = &isa.Target{
	Name: "go", Lanes: lanes, Vectors: int(temporary), Pointers: int(pool), Cache: 512 << 10, Stride: 256,
	Spare: func(int, int) int { return 0 },
	New:   func() isa.Assembler { return &assembler{} },
}

// Source is the interpreter's file, for compiled packages.
//
//go:embed machine.go
var Source string

// Run makes calls, in the form of native.Calls, to kernels in some code that is aligned to 8 bytes.
func Run(code []byte, calls []uint64, bases []unsafe.Pointer) { interpret(code, calls, bases) }

const (
	temporary, operand uint8 = 30, 31
	pool               uint8 = 15
)

var opcodes = [...]uint8{
	isa.Sqrt: opSqrt, isa.RoundEven: opRoundEven, isa.Floor: opFloor, isa.Ceil: opCeil, isa.Trunc: opTrunc,
	isa.IntToFloat: opIntToFloat, isa.FloatToInt: opFloatToInt, isa.ShiftLeft23: opShiftLeft23, isa.ShiftRight23: opShiftRight23,
	isa.Add: opAdd, isa.Sub: opSub, isa.Mul: opMul, isa.Div: opDiv, isa.Max: opMax, isa.AtLeast: opMax, isa.Min: opMin, isa.AtMost: opMin,
	isa.MulInt32: opMulInt32, isa.MaxInt32: opMaxInt32, isa.MinInt32: opMinInt32, isa.ShiftLeft: opShiftLeft, isa.ShiftRight: opShiftRight,
	isa.SubInt32: opSubInt32, isa.AddInt32: opAddInt32, isa.And: opAnd, isa.Or: opOr, isa.Xor: opXor,
	isa.Equal: opEqual, isa.Less: opLess, isa.LessEqual: opLessEqual,
	isa.ZipLow: opZipLow, isa.ZipHigh: opZipHigh, isa.EvenLanes: opEvenLanes, isa.OddLanes: opOddLanes,
}

// By element type.
var (
	loads  = [...]uint8{tensor.Int8: opLoadInt8, tensor.Uint8: opLoadUint8, tensor.Int16: opLoadInt16}
	stores = [...]uint8{tensor.Int8: opStoreInt8, tensor.Uint8: opStoreUint8, tensor.Int16: opStoreInt16}
)

type assembler struct {
	code []instruction
	pool isa.Constants
}

func narrowed(n int) int32 {
	if int(int32(n)) != n {
		panic(isa.ErrTooLarge)
	}
	return int32(n)
}

// emit leaves room for the first instruction, which will point at the constants.
func (a *assembler) emit(in instruction) {
	if len(a.code) == 0 {
		a.code = append(a.code, instruction{op: opPool, base: pool})
	}
	a.code = append(a.code, in)
}

func (a *assembler) at(m isa.Mem, in instruction) {
	in.base, in.offset = uint8(m.Base)&pool, narrowed(m.Offset)
	a.emit(in)
}

func (a *assembler) Argument(p isa.Ptr, i int) {
	a.emit(instruction{op: opArgument, base: uint8(p), extra: int32(i)})
}

func (a *assembler) Advance(p isa.Ptr, bytes int) {
	a.at(isa.Mem{Base: p, Offset: bytes}, instruction{op: opAdvance})
}

func (a *assembler) AdvanceBy(p isa.Ptr, steps []int, counter isa.Ptr) {
	a.at(a.pool.Steps(steps), instruction{op: opAdvanceBy, dst: uint8(p), a: uint8(counter)})
}

func (a *assembler) Loop(counter isa.Ptr, n int, body func()) {
	a.emit(instruction{op: opCount, base: uint8(counter), extra: narrowed(n)})
	top := len(a.code)
	body()
	a.emit(instruction{op: opRepeat, base: uint8(counter), extra: narrowed(top)})
}

func (a *assembler) Prefetch(isa.Mem) {}

func (a *assembler) Data(data []byte) isa.Mem { return a.pool.Add(data, 4) }

func (a *assembler) Move(dst isa.Vec, src isa.Src) {
	switch {
	case src == dst.Src():
	case src.Place == isa.InRegister:
		a.emit(instruction{op: opMove, dst: uint8(dst), a: uint8(src.Vec)})
	case src.Place == isa.InMemory:
		a.LoadBytes(dst, src.Mem, 4*lanes)
	case src.Place == isa.Splat:
		a.at(src.Mem, instruction{op: opSplat, dst: uint8(dst)})
	default:
		a.emit(instruction{op: opConstant, dst: uint8(dst), extra: int32(src.Bits)})
	}
}

func (a *assembler) operand(src isa.Src) uint8 {
	if src.Place == isa.InRegister {
		return uint8(src.Vec)
	}
	a.Move(isa.Vec(operand), src)
	return operand
}

func sized(part, whole uint8, bytes int) uint8 {
	if bytes == 4*lanes {
		return whole
	}
	return part
}

func (a *assembler) LoadBytes(dst isa.Vec, m isa.Mem, bytes int) {
	a.at(m, instruction{op: sized(opLoad, opLoadVector, bytes), dst: uint8(dst), count: uint8(bytes)})
}

func (a *assembler) StoreBytes(m isa.Mem, src isa.Vec, bytes int) {
	a.at(m, instruction{op: sized(opStore, opStoreVector, bytes), dst: uint8(src), count: uint8(bytes)})
}

func (a *assembler) Load(dst isa.Vec, m isa.Mem, t tensor.DType, count int) {
	a.at(m, instruction{op: loads[t], dst: uint8(dst), count: uint8(count)})
}

func (a *assembler) LoadSplat(dst isa.Vec, m isa.Mem, t tensor.DType) { a.Load(dst, m, t, 1) }

func (a *assembler) Store(vectors []isa.Stored, to isa.Narrowing) {
	var flip int32
	if to.Flip {
		flip = 0x80
	}
	for _, s := range vectors {
		a.at(s.Mem, instruction{op: stores[to.Type], dst: uint8(s.Vec), count: uint8(s.Lanes), extra: flip})
	}
}

func (a *assembler) Interleave(isa.Vec, []isa.Mem) {
	panic("portable: the machine does not interleave")
}

func (a *assembler) Unary(op isa.Op, dst, x isa.Vec) { a.Binary(op, dst, x, x.Src()) }

func (a *assembler) Shuffle(op isa.Op, dst, x, y isa.Vec) { a.Binary(op, dst, x, y.Src()) }

func (a *assembler) Binary(op isa.Op, dst, x isa.Vec, y isa.Src) {
	a.emit(instruction{op: opcodes[op], dst: uint8(dst), a: uint8(x), b: a.operand(y)})
}

func (a *assembler) MulAdd(dst, x isa.Vec, y, z isa.Src) {
	a.emit(instruction{op: opMulAdd, dst: uint8(dst), a: uint8(x), b: a.operand(y), count: a.operand(z)})
}

func (a *assembler) Select(compare isa.Op, dst, x isa.Vec, y isa.Src, yes, no isa.Vec) {
	a.Binary(compare, isa.Vec(temporary), x, y)
	a.emit(instruction{op: opChoose, dst: uint8(dst), a: uint8(yes), b: uint8(no), count: temporary})
}

func (a *assembler) Lookup(dst, index isa.Vec, table []uint32) {
	a.at(a.pool.Table(table), instruction{op: opLookup, dst: uint8(dst), a: uint8(index), extra: int32(len(table) - 1)})
}

func (a *assembler) Dot(_ tensor.DType, sum, x isa.Vec, w isa.Src) {
	a.emit(instruction{op: opDot, dst: uint8(sum), a: uint8(x), b: a.operand(w)})
}

func (a *assembler) Multiply(tile *isa.Tile) {
	a.at(tile.Weights, instruction{op: opMultiply, dst: uint8(tile.Type.Size()), count: uint8(len(tile.Sums) * len(tile.Sums[0])), extra: narrowed(tile.WeightStep)})
	for i, sums := range tile.Sums {
		for j, sum := range sums {
			a.at(tile.Rows[i], instruction{dst: uint8(sum), a: uint8(j), extra: int32(tile.Steps)})
		}
	}
}

func (a *assembler) Finish() []byte {
	a.emit(instruction{op: opReturn})
	a.code[0].offset = narrowed(len(a.code) * instructionSize)
	finished := slices.Concat(unsafe.Slice((*byte)(unsafe.Pointer(&a.code[0])), len(a.code)*instructionSize), a.pool)
	a.code, a.pool = a.code[:0], a.pool[:0]
	return finished
}
