package engine

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/quern-ml/quern/internal/kernel"
	"github.com/quern-ml/quern/internal/kernel/isa"
	"github.com/quern-ml/quern/internal/kernel/native"
	"github.com/quern-ml/quern/internal/transpose"
	"github.com/quern-ml/quern/tensor"
)

// weights lays out a program's constants in the order in which it reads them, so that prefetching can run on into the next layer's.
type weights struct {
	size int
	// jobs fill the memory, each a part of its own.
	jobs   []func(memory []byte)
	packed map[string]*panels
	copies map[*byte]*buffer
	// borrowed lists the stocks of other programs that this one reads, and borrowedSize the bytes that it reads of them.
	shelf        *Shelf
	borrowed     []*stock
	borrowedSize int

	evict   func()
	evicted int // the size at the last call of evict
}

func newWeights(options Options) *weights {
	return &weights{packed: map[string]*panels{}, copies: map[*byte]*buffer{}, shelf: options.Shelf, evict: options.Evict}
}

const cacheLine = 64

func (w *weights) reserve(size int) *buffer {
	const evictEvery = 4 << 20
	if w.evict != nil && w.size+size-w.evicted > evictEvery {
		w.jobs, w.evicted = append(w.jobs, func([]byte) { w.evict() }), w.size
	}
	b := &buffer{space: weightSpace, offset: w.size, size: size, placed: true}
	w.size += roundUp(size, cacheLine)
	return b
}

// keep gives a constant a place, if it has none.
func (w *weights) keep(b *buffer) {
	if b.space != weightSpace || b.placed {
		return
	}
	if same := w.copies[&b.data[0]]; same != nil && same.size >= b.size {
		b.offset, b.placed = same.offset, true
		return
	}
	b.offset, b.placed, w.copies[&b.data[0]] = w.reserve(b.size).offset, true, b
	w.jobs = append(w.jobs, func(memory []byte) {
		b.ready()
		copy(memory[b.offset:], b.data)
	})
}

// fill runs the jobs, on several threads if there is much to do. The caller joins in once it has done something else.
func (w *weights) fill(memory []byte, meanwhile func()) {
	const bytesPerThread = 128 << 10
	var next atomic.Int64
	work := func() {
		for i := next.Add(1) - 1; int(i) < len(w.jobs); i = next.Add(1) - 1 {
			w.jobs[i](memory)
		}
	}
	var helpers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0)-1, w.size/bytesPerThread) {
		helpers.Go(work)
	}
	meanwhile()
	work()
	if helpers.Wait(); w.evict != nil {
		w.evict()
	}
}

// packing is what decides the layout of a product's weights.
type packing struct {
	*product
	kernel kernel.Product
	target *isa.Target
	// run is the number of weights that the kernel takes from one row of the input, and steps its steps over all the rows.
	run, steps int
}

// key names the packed form of the weights. A panel that suits many rows will do for any other number of many.
func (p packing) key(rows int) string {
	const manyRows = 8
	if rows >= manyRows {
		p.kernel.Panel = 0
	}
	var bias *byte
	if p.bias != nil {
		bias = &p.bias.Bytes()[0]
	}
	source, k := p.weights.distinct(), p.kernel
	return fmt.Sprint(&source.buffer.data[0], bias, source.shape, source.strides, source.dtype, p.target.Name,
		k.Type, k.Split, k.Paired, k.Panel, p.run, p.xZero, p.wZero)
}

// panels returns a product's packed weights, with a stride for each position axis and the lane axis, and the width of their panels.
func (w *weights) panels(p packing, rows int) (*view, int) {
	key := p.key(rows)
	if w.packed[key] == nil {
		found, lender := w.shelf.find(key)
		if found == nil {
			found = &panels{p, *w.pack(p)}
		} else {
			found = w.borrow(*found, lender)
		}
		w.packed[key] = found
	}
	return &w.packed[key].view, w.packed[key].kernel.Panel
}

func (w *weights) borrow(p panels, lender *stock) *panels {
	if !slices.Contains(w.borrowed, lender) {
		w.borrowed = append(w.borrowed, lender)
	}
	p.buffer = &buffer{space: weightSpace, offset: p.buffer.offset, size: p.buffer.size, placed: true, lender: lender}
	w.borrowedSize += p.buffer.size
	return &p
}

// stock returns the weights that are this program's own, in the given memory.
func (w *weights) stock(memory *native.Memory) *stock {
	maps.DeleteFunc(w.packed, func(_ string, p *panels) bool { return p.buffer.lender != nil })
	return &stock{memory, w.packed}
}

func (w *weights) pack(p packing) *view {
	lane := len(p.weights.shape) - p.depth - 1
	sets, outputs := p.weights.distinct().shape[:lane], p.weights.shape[lane]
	lanes := p.target.Lanes
	perPanel := p.kernel.Panel * lanes / p.kernel.Split
	setBytes := kernel.PanelBytes(p.target, ceilDiv(outputs*p.kernel.Split, lanes), p.steps)
	packed := &view{buffer: w.reserve(sets.Len() * setBytes), strides: make([]int, lane+1)}
	for axis, stride := range sets.Strides() {
		if sets[axis] > 1 {
			packed.strides[axis] = stride * setBytes
		}
	}
	packed.strides[lane] = kernel.PanelBytes(p.target, 1, p.steps) / lanes
	for first := 0; first < outputs; first += perPanel {
		w.jobs = append(w.jobs, func(memory []byte) {
			p.pack(memory[packed.buffer.offset+first*packed.strides[lane]:], setBytes, sets, first, min(perPanel, outputs-first))
		})
	}
	return packed
}

var scratchSpace = sync.Pool{New: func() any { return new([]byte) }}

// pack writes the panel of some outputs for each set of weights.
func (p packing) pack(memory []byte, setBytes int, sets tensor.Shape, first, count int) {
	lane := len(sets)
	rows, bias := make([][]byte, count), make([]uint32, count)
	row := view{buffer: p.weights.buffer, dtype: p.weights.dtype, shape: p.weights.shape[lane+1:], strides: p.weights.strides[lane+1:]}
	length, dense := row.shape.Len()*row.dtype.Size(), row.dense()
	var scratch []byte
	// A matrix of floats with its outputs last is transposed a panel at a time.
	flat := row.reshaped(tensor.Shape{row.shape.Len()})
	across := p.expand == nil && p.balance == nil && !dense && flat != nil && flat.strides[0] > 0 && row.dtype == tensor.Float32 && p.weights.adjacent(lane)
	if p.balance != nil || p.expand != nil || across {
		space, size := scratchSpace.Get().(*[]byte), count*sets.Len()*length
		defer scratchSpace.Put(space)
		*space = slices.Grow((*space)[:0], size)
		scratch = (*space)[:size]
	}
	var expanded [][][]byte
	for i := 0; p.expand != nil && i < count; i++ {
		expanded = append(expanded, p.expand(first+i, scratch[i*sets.Len()*length:]))
	}
	set := 0
	for index := range indices(sets) {
		if across {
			from := row.buffer.data[p.weights.offset+dot(index, p.weights.strides)+4*first:]
			transpose.Matrix(transpose.Words(scratch), transpose.Words(from), count, length/4, length/4, flat.strides[0]/4)
		}
		for i := range rows {
			if expanded != nil {
				rows[i] = padRuns(expanded[i][set], length, 4)
				continue
			}
			row.offset = p.weights.offset + dot(index, p.weights.strides) + (first+i)*p.weights.strides[lane]
			switch {
			case dense:
				rows[i] = row.buffer.data[row.offset:][:length]
			case across:
				rows[i] = scratch[i*length:][:length]
			default:
				rows[i] = make([]byte, length)
				row.gather(rows[i])
			}
			if p.balance != nil {
				rows[i], bias[i] = p.balance.pair(rows[i], first+i, scratch[i*length:][:length])
				continue
			}
			rows[i], bias[i] = p.prepare(rows[i], row.dtype, set*p.weights.shape[lane]+first+i)
			rows[i] = padRuns(rows[i], p.run*p.operand.Size(), 4*p.kernel.Split)
		}
		p.kernel.PackPanel(p.target, memory[set*setBytes:], rows, bias)
		set++
	}
}

// padRuns puts zeros after each run of bytes, up to a multiple of a step.
func padRuns(row []byte, run, step int) []byte {
	if run%step == 0 {
		return row
	}
	padded := make([]byte, 0, len(row)/run*roundUp(run, step))
	for part := range slices.Chunk(row, run) {
		padded = append(padded, part...)[:len(padded)+roundUp(run, step)]
	}
	return padded
}

// prepare returns one output's weights in the type that the kernel multiplies, and the bits that its sum starts from.
// For integers that is the bias, less what the input's zero point adds to the sum.
func (a arithmetic) prepare(row []byte, dtype tensor.DType, output int) ([]byte, uint32) {
	var bias float64
	if a.bias != nil {
		bias = a.bias.Float(output % a.bias.Len())
	}
	if dtype == tensor.Float32 {
		return row, math.Float32bits(float32(bias))
	}
	if isByte(a.operand) && dtype.IsSigned() && dtype.Size() == 1 && a.wZero == 0 {
		return row, uint32(int64(bias) - int64(a.xZero)*sumInt8(row))
	}
	source, _ := tensor.FromBytes(dtype, row, len(row)/dtype.Size())
	converted, sum := make([]byte, 0, source.Len()*a.operand.Size()), 0
	for i := range source.Len() {
		weight := -a.wZero
		if dtype == tensor.Int8 {
			weight += int(int8(row[i]))
		} else {
			weight += int(source.Int(i))
		}
		switch sum += weight; a.operand {
		case tensor.Float32:
			converted = binary.LittleEndian.AppendUint32(converted, math.Float32bits(float32(weight)))
		case tensor.Int16:
			converted = binary.LittleEndian.AppendUint16(converted, uint16(weight))
		default:
			converted = append(converted, byte(weight))
		}
	}
	if a.operand == tensor.Float32 {
		return converted, math.Float32bits(float32(bias))
	}
	return converted, uint32(int64(bias) - int64(a.xZero)*int64(sum))
}

// sumInt8 adds eight bytes at a time, each made unsigned by adding 128.
func sumInt8(row []byte) int64 {
	const evenBytes, signs, ones = 0x00FF00FF00FF00FF, 0x8080808080808080, 0x0001000100010001
	var sum int64
	for ; len(row) >= 8; row = row[8:] {
		word := binary.LittleEndian.Uint64(row) ^ signs
		sum += int64((word&evenBytes+word>>8&evenBytes)*ones>>48) - 8*128
	}
	for _, weight := range row {
		sum += int64(int8(weight))
	}
	return sum
}

// taps returns a depthwise convolution's packed weights.
func (w *weights) taps(d *depthwise, k kernel.Depthwise, target *isa.Target, lanes int) *buffer {
	vectorBytes := k.VectorBytes(target)
	packed := w.reserve(ceilDiv(lanes, target.Lanes) * vectorBytes)
	w.jobs = append(w.jobs, func(memory []byte) {
		channels := d.weights.Shape()[0]
		length := len(d.weights.Bytes()) / channels
		for lane := range lanes {
			row, bias := d.prepare(d.weights.Bytes()[lane%channels*length:][:length], d.weights.DType(), lane%channels)
			k.PackLane(target, memory[packed.offset+lane/target.Lanes*vectorBytes:], lane%target.Lanes, bias, row)
		}
	})
	return packed
}
