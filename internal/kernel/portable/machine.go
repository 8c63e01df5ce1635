package portable

import (
	"math"
	"unsafe"
)

// This file depends on the standard library alone, because a compiled model's package holds a copy of it.

const lanes = 8

type vector [lanes]float32

func (v *vector) bits() *[lanes]uint32 { return (*[lanes]uint32)(unsafe.Pointer(v)) }

func (v *vector) ints() *[lanes]int32 { return (*[lanes]int32)(unsafe.Pointer(v)) }

func (v *vector) bytes() *[4 * lanes]byte { return (*[4 * lanes]byte)(unsafe.Pointer(v)) }

// instruction is one step of a kernel. dst, a and b are vectors; base and offset give an address.
type instruction struct {
	op, dst, a, b uint8
	base, count   uint8
	_             uint16
	offset, extra int32
}

const instructionSize = int(unsafe.Sizeof(instruction{}))

const (
	opReturn = iota
	opArgument
	opPool
	opAdvance
	opAdvanceBy
	opCount
	opRepeat
	opMove
	opConstant
	opLoadVector
	opStoreVector
	opLoad
	opSplat
	opStore
	opLoadInt8
	opLoadUint8
	opLoadInt16
	opStoreInt8
	opStoreUint8
	opStoreInt16
	opLookup
	opMultiply
	opDot
	opMulAdd
	opChoose
	opAdd
	opSub
	opMul
	opDiv
	opMax
	opMin
	opAddInt32
	opSubInt32
	opMulInt32
	opMaxInt32
	opMinInt32
	opShiftLeft
	opShiftRight
	opAnd
	opOr
	opXor
	opEqual
	opLess
	opLessEqual
	opZipLow
	opZipHigh
	opEvenLanes
	opOddLanes
	opSqrt
	opRoundEven
	opFloor
	opCeil
	opTrunc
	opIntToFloat
	opFloatToInt
	opShiftLeft23
	opShiftRight23
)

// machine holds the registers. An address is kept in two parts, since it may stray outside its memory between accesses.
type machine struct {
	vectors [32]vector
	bases   [16]unsafe.Pointer
	offsets [16]int
}

func (m *machine) address(in *instruction) unsafe.Pointer {
	return unsafe.Add(m.bases[in.base&15], m.offsets[in.base&15]+int(in.offset))
}

// interpret makes a list of calls to kernels in some code, which must be aligned to 8 bytes.
func interpret(code []byte, calls []uint64, bases []unsafe.Pointer) {
	var m machine
	for len(calls) > 0 {
		kernel, words := code[calls[0]>>8:], int(calls[0]&0xFF)/8
		m.run(unsafe.Slice((*instruction)(unsafe.Pointer(&kernel[0])), len(kernel)/instructionSize), calls[1:words], bases)
		calls = calls[words:]
	}
}

func (m *machine) run(code []instruction, arguments []uint64, bases []unsafe.Pointer) {
	for pc := 0; ; pc++ {
		in := &code[pc]
		dst, pointer := &m.vectors[in.dst&31], in.base&15
		switch in.op {
		case opReturn:
			return
		case opArgument:
			m.bases[pointer], m.offsets[pointer] = bases[uint16(arguments[in.extra])], int(int64(arguments[in.extra])>>16)
		case opPool:
			m.bases[pointer], m.offsets[pointer] = unsafe.Pointer(&code[0]), int(in.offset)
		case opAdvance:
			m.offsets[pointer] += int(in.offset)
		case opAdvanceBy:
			m.offsets[in.dst&15] += int(*(*int64)(unsafe.Add(m.bases[pointer], m.offsets[pointer]+int(in.offset)+8*m.offsets[in.a&15])))
		case opCount:
			m.offsets[pointer] = int(in.extra)
		case opRepeat:
			if m.offsets[pointer]--; m.offsets[pointer] > 0 {
				pc = int(in.extra) - 1
			}
		case opMove:
			*dst = m.vectors[in.a&31]
		case opConstant:
			x := math.Float32frombits(uint32(in.extra))
			*dst = vector{x, x, x, x, x, x, x, x}
		case opMultiply:
			m.multiply(in, code[pc+1:][:in.count])
			pc += int(in.count)
		case opDot:
			a, b := &m.vectors[in.a&31], &m.vectors[in.b&31]
			*dst = vector{dst[0] + a[0]*b[0], dst[1] + a[1]*b[1], dst[2] + a[2]*b[2], dst[3] + a[3]*b[3],
				dst[4] + a[4]*b[4], dst[5] + a[5]*b[5], dst[6] + a[6]*b[6], dst[7] + a[7]*b[7]}
		case opLoadVector:
			*dst = *(*vector)(m.address(in))
		case opStoreVector:
			*(*vector)(m.address(in)) = *dst
		default:
			if in.op <= opLookup {
				m.transfer(in, dst)
			} else {
				m.compute(in, dst)
			}
		}
	}
}

func (m *machine) transfer(in *instruction, v *vector) {
	at, count := m.address(in), int(in.count)
	switch in.op {
	case opLoad:
		copy(v.bytes()[:], unsafe.Slice((*byte)(at), count))
	case opStore:
		copy(unsafe.Slice((*byte)(at), count), v.bytes()[:])
	case opSplat:
		x := *(*float32)(at)
		*v = vector{x, x, x, x, x, x, x, x}
	case opLoadInt8:
		widen(v, unsafe.Slice((*int8)(at), count))
	case opLoadUint8:
		widen(v, unsafe.Slice((*uint8)(at), count))
	case opLoadInt16:
		widen(v, unsafe.Slice((*int16)(at), count))
	case opStoreInt8:
		narrow(unsafe.Slice((*int8)(at), count), v, math.MinInt8, math.MaxInt8, int8(in.extra))
	case opStoreUint8:
		narrow(unsafe.Slice((*uint8)(at), count), v, 0, math.MaxUint8, uint8(in.extra))
	case opStoreInt16:
		narrow(unsafe.Slice((*int16)(at), count), v, math.MinInt16, math.MaxInt16, 0)
	case opLookup:
		for i, index := range m.vectors[in.a&31].ints() {
			v.bits()[i] = *(*uint32)(unsafe.Add(at, 4*(index&in.extra)))
		}
	}
}

// widen puts a single element in every lane.
func widen[T int8 | uint8 | int16](v *vector, elements []T) {
	for i := range v {
		v[i] = float32(elements[min(i, len(elements)-1)])
	}
}

func narrow[T int8 | uint8 | int16](elements []T, v *vector, least, greatest float32, flip T) {
	const rounder = 0x1.8p23 // adding it leaves the nearest even integer in the low bits
	for i := range elements {
		x := least
		if v[i] > least {
			x = min(v[i], greatest)
		}
		elements[i] = T(math.Float32bits(x+rounder)) ^ flip
	}
}

func (m *machine) compute(in *instruction, dst *vector) {
	a, b := &m.vectors[in.a&31], &m.vectors[in.b&31]
	each := func(f func(float64) float64) {
		for i, x := range a {
			dst[i] = float32(f(float64(x)))
		}
	}
	switch in.op {
	case opMulAdd: // the product is exact in float64
		for i, c := range &m.vectors[in.count&31] {
			dst[i] = float32(float64(a[i])*float64(b[i]) + float64(c))
		}
	case opChoose:
		for i, mask := range m.vectors[in.count&31].bits() {
			dst.bits()[i] = a.bits()[i]&mask | b.bits()[i]&^mask
		}
	case opAdd:
		for i := range dst {
			dst[i] = a[i] + b[i]
		}
	case opSub:
		for i := range dst {
			dst[i] = a[i] - b[i]
		}
	case opMul:
		for i := range dst {
			dst[i] = a[i] * b[i]
		}
	case opDiv:
		for i := range dst {
			dst[i] = a[i] / b[i]
		}
	case opMax:
		for i := range dst {
			dst[i] = max(a[i], b[i])
		}
	case opMin:
		for i := range dst {
			dst[i] = min(a[i], b[i])
		}
	case opIntToFloat:
		for i, n := range a.ints() {
			dst[i] = float32(n)
		}
	case opFloatToInt:
		for i, x := range a {
			dst.ints()[i] = int32(math.RoundToEven(float64(x)))
		}
	case opSqrt:
		each(math.Sqrt)
	case opRoundEven:
		each(math.RoundToEven)
	case opFloor:
		each(math.Floor)
	case opCeil:
		each(math.Ceil)
	case opTrunc:
		each(math.Trunc)
	default:
		for i := range dst {
			dst.bits()[i] = laneBits(in.op, a, b, i)
		}
	}
}

// laneBits returns one lane of a comparison, a shuffle or an op on bits.
func laneBits(op uint8, a, b *vector, i int) uint32 {
	x, y := a.bits()[i], b.bits()[i]
	both := [2]*vector{a, b}
	switch op {
	case opAddInt32:
		return x + y
	case opSubInt32:
		return x - y
	case opMulInt32:
		return x * y
	case opMaxInt32:
		return uint32(max(int32(x), int32(y)))
	case opMinInt32:
		return uint32(min(int32(x), int32(y)))
	case opShiftLeft:
		return x << y
	case opShiftRight:
		return uint32(int32(x) >> y)
	case opAnd:
		return x & y
	case opOr:
		return x | y
	case opXor:
		return x ^ y
	case opShiftLeft23:
		return x << 23
	case opShiftRight23:
		return x >> 23
	case opZipLow, opZipHigh:
		return both[i%2].bits()[i/2+int(op-opZipLow)*lanes/2]
	case opEvenLanes, opOddLanes:
		return both[2*i/lanes].bits()[2*i%lanes+int(op-opEvenLanes)]
	}
	if op != opLess && a[i] == b[i] || op != opEqual && a[i] < b[i] {
		return math.MaxUint32
	}
	return 0
}

// multiply does the steps of a tile. Its instruction has the weights' address and their step in extra, and
// in dst the size of an element. Each part that follows has a sum, its row's address, its weight vector in a,
// and the number of steps in extra.
func (m *machine) multiply(tile *instruction, parts []instruction) {
	for i := range parts {
		part := &parts[i]
		sum, row, steps := &m.vectors[part.dst&31], m.address(part), int(part.extra)
		weights := unsafe.Add(m.address(tile), 4*lanes*int(part.a))
		if tile.dst == 4 {
			addFloats(sum, unsafe.Slice((*float32)(row), steps), weights, int(tile.extra))
		} else {
			addWords(sum.ints(), unsafe.Slice((*[2]int16)(row), steps), weights, int(tile.extra))
		}
	}
}

func addFloats(sum *vector, row []float32, weights unsafe.Pointer, stride int) {
	s0, s1, s2, s3, s4, s5, s6, s7 := sum[0], sum[1], sum[2], sum[3], sum[4], sum[5], sum[6], sum[7]
	for step, x := range row {
		w := (*vector)(unsafe.Add(weights, step*stride))
		s0, s1, s2, s3, s4, s5, s6, s7 = s0+x*w[0], s1+x*w[1], s2+x*w[2], s3+x*w[3], s4+x*w[4], s5+x*w[5], s6+x*w[6], s7+x*w[7]
	}
	*sum = vector{s0, s1, s2, s3, s4, s5, s6, s7}
}

func addWords(sum *[lanes]int32, row [][2]int16, weights unsafe.Pointer, stride int) {
	for lane := 0; lane < lanes; lane += 4 {
		var s0, s1, s2, s3 int32
		for step, pair := range row {
			x, y, w := int32(pair[0]), int32(pair[1]), (*[8]int16)(unsafe.Add(weights, step*stride+4*lane))
			s0, s1 = s0+x*int32(w[0])+y*int32(w[1]), s1+x*int32(w[2])+y*int32(w[3])
			s2, s3 = s2+x*int32(w[4])+y*int32(w[5]), s3+x*int32(w[6])+y*int32(w[7])
		}
		sum[lane], sum[lane+1], sum[lane+2], sum[lane+3] = sum[lane]+s0, sum[lane+1]+s1, sum[lane+2]+s2, sum[lane+3]+s3
	}
}
