// Package isa is the small vector machine that kernels are written against. Each instruction set implements it.
//
// A vector holds Target.Lanes 32-bit lanes. Arithmetic is float32 unless an op says otherwise.
package isa

import (
	"errors"

	"github.com/quern-ml/quern/tensor"
)

// Target describes an instruction set.
type Target struct {
	Name     string
	Lanes    int // 32-bit lanes in a vector
	Vectors  int // vector registers that a kernel may use, numbered from 0
	Pointers int // registers for addresses and loop counters, numbered from 0
	Cache    int // bytes of second-level cache to plan for
	// Bytes is the 8-bit type that Dot and Multiply take, or Invalid if they take none.
	Bytes tensor.DType
	// Interleaves says that there is an Interleave, and Scales that there are Fraction and Scale.
	Interleaves, Scales bool
	// ByteTables says that Store takes a table.
	ByteTables bool
	// Split says that Multiply takes a Tile.Split above 1.
	Split bool
	// Adders says that the core adds in pipes of its own while it multiplies.
	Adders bool
	// Stride is the number of steps that Multiply likes to do together.
	Stride int
	// Spare returns how many registers Multiply needs beside a tile's sums.
	Spare func(rows, vectors int) int
	// New returns an assembler.
	New func() Assembler
}

// MaxArguments is the most addresses that a kernel takes.
const MaxArguments = 10

// Vec is a vector register.
type Vec int8

// Ptr is a register that holds an address or a count.
type Ptr int8

// Pool is the base of the addresses that Assembler.Data returns.
const Pool Ptr = -1

// Mem is an address.
type Mem struct {
	Base   Ptr
	Offset int
}

// Plus returns the address some bytes further on.
func (m Mem) Plus(bytes int) Mem { return Mem{m.Base, m.Offset + bytes} }

// Place says where a Src is.
type Place uint8

// The places.
const (
	InRegister Place = iota
	InMemory         // a whole vector at Mem
	Splat            // the 32 bits at Mem, in every lane
	Immediate        // Bits, in every lane
)

// Src is an operand that need not be in a register.
type Src struct {
	Place Place
	Vec   Vec
	Bits  uint32
	Mem   Mem
}

// Src returns the register as an operand.
func (v Vec) Src() Src { return Src{Vec: v} }

// Src returns the vector at m as an operand.
func (m Mem) Src() Src { return Src{Place: InMemory, Mem: m} }

// Op is a vector operation.
type Op uint8

// Ops for Assembler.Unary.
const (
	Sqrt Op = iota
	RoundEven
	Floor
	Ceil
	Trunc
	Fraction // what RoundEven takes off; 0 for an infinity
	IntToFloat
	FloatToInt
	ShiftLeft23  // moves the low bits into a float's exponent
	ShiftRight23 // the reverse, filling with zeros
)

// Ops for Assembler.Binary.
const (
	Add Op = iota + ShiftRight23 + 1
	Sub
	Mul
	Div
	Max     // NaN if either operand is
	Min     // NaN if either operand is
	AtLeast // Max, where the first operand is never NaN
	AtMost  // Min, where the first operand is never NaN
	Scale   // a × 2^b for an integer or infinite b
	AddInt32
	SubInt32
	MulInt32
	MaxInt32
	MinInt32
	ShiftLeft  // by an unsigned count, which may be 32 or more
	ShiftRight // likewise, copying the sign
	And
	Or
	Xor
)

// Comparisons for Assembler.Select. All are false if an operand is NaN.
const (
	Equal Op = iota + Xor + 1
	Less
	LessEqual
)

// Ops for Assembler.Shuffle, on the lanes of a followed by those of b.
const (
	ZipLow    Op = iota + LessEqual + 1 // a0 b0 a1 b1 …
	ZipHigh                             // the same, from the middle on
	EvenLanes                           // a0 a2 … b0 b2 …
	OddLanes                            // a1 a3 … b1 b3 …
)

// Stored is one vector on its way to memory.
type Stored struct {
	Vec   Vec
	Mem   Mem
	Lanes int
}

// Narrowing says how floats become integers in memory. Each is rounded to nearest even and saturated to Type,
// provided that it is below 2³¹; then a byte is replaced by Table[byte] if there is a table, or else has its top bit flipped if Flip.
type Narrowing struct {
	Type  tensor.DType // Int8, Uint8 or Int16
	Flip  bool
	Table *[256]byte
	Spare Vec // a free register, if there is a table
}

// Tile is some steps of a matrix product. In each step and for each row, 4×Split bytes of the row are
// repeated across a vector, and Dot adds their product with each weight vector to that row's sums.
type Tile struct {
	Type       tensor.DType
	Sums       [][]Vec // by row, then by weight vector
	Rows       []Mem   // each moves on by 4×Split bytes a step
	Weights    Mem     // the first of the step's adjacent vectors
	WeightStep int
	Steps      int
	Split      int
	Spare      []Vec // free registers, highest first: at least Target.Spare
}

// Assembler builds one kernel: a leaf function that uses no stack.
// Unless a method says otherwise, its destination may also be one of its operands, and it touches no memory but what it names.
type Assembler interface {
	// Argument loads the call's address i into p. All the arguments are loaded first, with p equal to i.
	Argument(p Ptr, i int)
	// Advance adds to an address.
	Advance(p Ptr, bytes int)
	// AdvanceBy adds steps[i] to an address in round i of the innermost loop, which has len(steps) rounds.
	AdvanceBy(p Ptr, steps []int, counter Ptr)
	// Loop runs body's code n times, at least once.
	Loop(counter Ptr, n int, body func())
	// Prefetch asks for a cache line. The address need not be valid.
	Prefetch(m Mem)
	// Data returns the address of constant bytes.
	Data(data []byte) Mem

	// Move copies to a register.
	Move(dst Vec, src Src)
	// LoadBytes fills the start of a vector, and leaves anything in the rest.
	LoadBytes(dst Vec, m Mem, bytes int)
	// StoreBytes writes the start of a vector.
	StoreBytes(m Mem, src Vec, bytes int)
	// Load reads Int8, Uint8 or Int16 elements into the first lanes, as floats.
	Load(dst Vec, m Mem, t tensor.DType, lanes int)
	// LoadSplat is like Load for one element in every lane.
	LoadSplat(dst Vec, m Mem, t tensor.DType)
	// Store writes up to four vectors as integers, and destroys them.
	Store(vectors []Stored, to Narrowing)
	// Interleave puts byte i of each of up to four rows into lane i, and anything into a lane's other bytes.
	Interleave(dst Vec, rows []Mem)

	Unary(op Op, dst, a Vec)
	Binary(op Op, dst, a Vec, b Src)
	// MulAdd sets dst to a×b + c with one rounding. At least one of b and c is in a register.
	MulAdd(dst, a Vec, b, c Src)
	// Select sets dst to yes where a compares so with b, and to no elsewhere.
	Select(compare Op, dst, a Vec, b Src, yes, no Vec)
	// Lookup sets dst, which is not index, to the entry at an int32 index modulo the table's length, which is a power of two.
	// It destroys index.
	Lookup(dst, index Vec, table []uint32)
	// Shuffle sets dst, which is neither a nor b.
	Shuffle(op Op, dst, a, b Vec)
	// Dot adds to each lane of sum the product of x's and w's elements in that lane: one Float32, or four
	// of Target.Bytes with four Int8 weights, summed as int32.
	Dot(t tensor.DType, sum, x Vec, w Src)
	// Multiply also takes lanes of two Int16, summed as int32.
	Multiply(tile *Tile)

	// Finish returns position-independent code that starts at its first byte and is to be placed at a multiple of 64.
	// The assembler is then ready for another kernel.
	Finish() []byte
}

// ErrTooLarge is the value with which an Assembler or a generator panics when a kernel needs more registers, or longer offsets, than there are.
var ErrTooLarge = errors.New("the kernel does not fit the instruction set")
