package arm64

import (
	"encoding/binary"

	"github.com/quern-ml/quern/internal/kernel/isa"
)

// register is a hardware register number, of whichever class the instruction takes.
type register uint32

// isa.Ptr i is Xi. The call's arguments are at X19 and the table of base addresses at X20.
const (
	pointers                             = 16
	spareX, addressX, argumentsX, basesX = 16, 17, 19, 20
)

// Vectors are numbered downward from 29. A tile's rows are taken last, so they get the low registers that 16-bit lane operands need.
const (
	vectors                       = 30
	temporary, immediate register = 30, 31
)

func vec(v isa.Vec) register { return register(vectors - 1 - v) }

// Instructions with their register fields zero. Vector ones are for four 32-bit lanes unless named otherwise.
const (
	addImmediate, subImmediate, subsImmediate = 0x91000000, 0xD1000000, 0xF1000000
	addRegister, addShiftedRight16            = 0x8B000000, 0x8B804000
	addTimes4                                 = 0x8B000800
	movz, movk                                = 0xD2800000, 0xF2800000
	ldrX, ldrH, ldrXIndexed                   = 0xF9400000, 0x79400000, 0xF8607800
	adr, ldrLiteral, prfm, bne, ret           = 0x10000000, 0x9C000000, 0xF9800002, 0x54000001, 0xD65F03C0

	moviZero, bsl, umovLane          = 0x6F00E400, 0x6E601C00, 0x0E043C00
	movi32, umin, neg                = 0x4F010400, 0x6EA06C00, 0x6EA0B800
	fmla, sdot                       = 0x4E20CC00, 0x4E809400
	fmlaLane, sdotLane, smlalLane    = 0x4F801000, 0x4F80E000, 0x0F402000
	sxtlBytes, uxtlBytes, sxtlHalves = 0x0F08A400, 0x2F08A400, 0x0F10A400
	sqxtnWords, sqxtnHalves, sqxtun  = 0x0E614800, 0x0E214800, 0x2E212800
	upperHalf                        = 1 << 30
	ld1r, ld2Halves                  = 0x4D40C000, 0x0C408400
	load                             = 1 << 22 // turns a store into a load
)

var opcodes = [...]uint32{
	isa.Sqrt: 0x6EA1F800, isa.RoundEven: 0x4E218800, isa.Floor: 0x4E219800, isa.Ceil: 0x4EA18800, isa.Trunc: 0x4EA19800,
	isa.IntToFloat: 0x4E21D800, isa.FloatToInt: 0x4E21A800, isa.ShiftLeft23: 0x4F375400, isa.ShiftRight23: 0x6F290400,
	isa.Add: 0x4E20D400, isa.Sub: 0x4EA0D400, isa.Mul: 0x6E20DC00, isa.Div: 0x6E20FC00,
	isa.Max: 0x4E20F400, isa.AtLeast: 0x4E20F400, isa.Min: 0x4EA0F400, isa.AtMost: 0x4EA0F400,
	isa.MulInt32: 0x4EA09C00, isa.MaxInt32: 0x4EA06400, isa.MinInt32: 0x4EA06C00,
	isa.ShiftLeft: 0x4EA04400, isa.ShiftRight: 0x4EA04400, // sshl, which shifts right by a negative count
	isa.SubInt32: 0x6EA08400, isa.AddInt32: 0x4EA08400, isa.And: 0x4E201C00, isa.Or: 0x4EA01C00, isa.Xor: 0x6E201C00,
	// fcmeq, fcmgt and fcmge, so the operands are swapped.
	isa.Equal: 0x4E20E400, isa.Less: 0x6EA0E400, isa.LessEqual: 0x6E20E400,
	isa.ZipLow: 0x4E803800, isa.ZipHigh: 0x4E807800, isa.EvenLanes: 0x4E801800, isa.OddLanes: 0x4E805800,
}

// By size in bytes: stur, which bit 24 turns into str with a scaled offset; and st1 of one lane.
var (
	storeScalar = [...]uint32{1: 0x3C000000, 2: 0x7C000000, 4: 0xBC000000, 8: 0xFC000000, 16: 0x3C800000}
	storeLane   = [...]uint32{1: 0x0D000000, 2: 0x0D004000, 4: 0x0D008000, 8: 0x0D008400}
)

// encoder turns instructions into bytes.
type encoder struct {
	code   []byte
	pool   isa.Constants
	fixups []fixup
	// near is the address in addressX, if isNear.
	near   isa.Mem
	isNear bool
}

// fixup is an adr or a literal load of a place in the pool, which follows the code.
type fixup struct{ at, offset int }

func (e *encoder) emit(op uint32, d, n, m register) {
	e.code = binary.LittleEndian.AppendUint32(e.code, op|uint32(d|n<<5|m<<16))
}

func (e *encoder) pooled(op uint32, d register, m isa.Mem) {
	e.fixups = append(e.fixups, fixup{len(e.code), m.Offset})
	e.emit(op, d, 0, 0)
}

// relative returns a distance in instructions, as branches and literal loads hold it.
func relative(bytes int) uint32 {
	if bytes < -1<<20 || bytes >= 1<<20 {
		panic(isa.ErrTooLarge)
	}
	return uint32(bytes>>2) & (1<<19 - 1) << 5
}

func (e *encoder) moveInteger(d register, n int) {
	e.emit(movz|uint32(n&0xFFFF)<<5, d, 0, 0)
	for part := uint32(1); part < 4; part++ {
		if bits := uint32(int64(n)>>(16*part)) & 0xFFFF; bits != 0 {
			e.emit(movk|part<<21|bits<<5, d, 0, 0)
		}
	}
}

func (e *encoder) add(d, n register, offset int) {
	op, size := uint32(addImmediate), offset
	if offset < 0 {
		op, size = subImmediate, -offset
	}
	if size >= 1<<24 {
		e.moveInteger(spareX, offset)
		e.emit(addRegister, d, n, spareX)
		return
	}
	if high := uint32(size >> 12); high != 0 {
		e.emit(op|1<<22|high<<10, d, n, 0)
		n = d
	}
	if low := uint32(size & 0xFFF); low != 0 || n != d {
		e.emit(op|low<<10, d, n, 0)
	}
}

// address returns a register that holds m.
func (e *encoder) address(m isa.Mem) register {
	switch {
	case m.Base != isa.Pool && m.Offset == 0:
		return register(m.Base)
	case e.isNear && e.near == m:
	case m.Base == isa.Pool:
		e.pooled(adr, addressX, m)
	default:
		e.add(addressX, register(m.Base), m.Offset)
	}
	e.near, e.isNear = m, true
	return addressX
}

// transfer stores, or with the load bit loads, the first bytes of a vector: 1, 2, 4, 8 or 16 of them.
func (e *encoder) transfer(direction uint32, v register, m isa.Mem, size int) {
	try := func(base register, offset int) bool {
		switch op := storeScalar[size] | direction; {
		case offset >= 0 && offset%size == 0 && offset/size < 1<<12:
			e.emit(op|1<<24|uint32(offset/size)<<10, v, base, 0)
		case -256 <= offset && offset < 256:
			e.emit(op|uint32(offset&0x1FF)<<12, v, base, 0)
		default:
			return false
		}
		return true
	}
	if m.Base != isa.Pool && try(register(m.Base), m.Offset) || e.isNear && e.near.Base == m.Base && try(addressX, m.Offset-e.near.Offset) {
		return
	}
	try(e.address(m), 0)
}

// transferPart is like transfer for any bytes of a vector. A load clears the rest only if it starts at 0.
func (e *encoder) transferPart(direction uint32, v register, run isa.Run) {
	if run.Bytes == 16 {
		e.transfer(direction, v, run.Mem, 16)
		return
	}
	for at, size := range isa.Pieces(run.Start, run.Start+run.Bytes) {
		if m := run.Mem.Plus(at - run.Start); at == 0 {
			e.transfer(direction, v, m, size)
		} else {
			e.emit(storeLane[size]|direction|lanePlace(at), v, e.address(m), 0)
		}
	}
}

// lanePlace returns the fields that make ld1 or st1 take the lane at a byte offset.
func lanePlace(at int) uint32 { return uint32(at>>3<<30 | at&7<<10) }
