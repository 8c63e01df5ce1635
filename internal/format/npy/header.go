package npy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/quern-ml/quern/tensor"
)

const (
	magic     = "\x93NUMPY"
	maxHeader = 1 << 16
	maxRank   = 64
)

// descriptors gives NumPy's code for each type, without the byte order.
var descriptors = map[tensor.DType]string{
	tensor.Bool: "b1", tensor.Int8: "i1", tensor.Int16: "i2", tensor.Int32: "i4", tensor.Int64: "i8",
	tensor.Uint8: "u1", tensor.Uint16: "u2", tensor.Uint32: "u4", tensor.Uint64: "u8",
	tensor.Float16: "f2", tensor.Float32: "f4", tensor.Float64: "f8", tensor.Complex64: "c8", tensor.Complex128: "c16",
}

var (
	descrEntry = regexp.MustCompile(`['"]descr['"]\s*:\s*['"]([<>|=]?)(\w)(\d*)`)
	orderEntry = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	shapeEntry = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([\d\s,L]*)\)`)
	digits     = regexp.MustCompile(`\d+`)
)

// layout says how an array's elements are stored.
type layout struct {
	start     int64 // the size of the header
	size      int   // of an element, in bytes
	bigEndian bool
	fortran   bool
	wide      bool // strings are UTF-32
}

func (a *Array) readHeader(r io.Reader) error {
	prefix := make([]byte, len(magic)+6)
	if _, err := io.ReadFull(r, prefix[:10]); err != nil || string(prefix[:len(magic)]) != magic {
		return errors.New("not a NumPy .npy or .npz file")
	}
	if a.start = 10; prefix[len(magic)] > 1 { // later versions have a longer length
		a.start = 12
	}
	_, err := io.ReadFull(r, prefix[10:a.start])
	length := binary.LittleEndian.Uint32(prefix[8:])
	header := make([]byte, min(length, maxHeader))
	if err == nil {
		_, err = io.ReadFull(r, header)
	}
	order, shape := orderEntry.FindSubmatch(header), shapeEntry.FindSubmatch(header)
	if err != nil || length > maxHeader || order == nil || shape == nil {
		return errors.New("the array's header is truncated or damaged")
	}
	a.start, a.fortran = a.start+int64(length), string(order[1]) == "True"
	for _, number := range digits.FindAllString(string(shape[1]), -1) {
		extent, err := strconv.Atoi(number)
		if a.Shape = append(a.Shape, extent); err != nil || len(a.Shape) > maxRank {
			return fmt.Errorf("the array's shape (%s) is too large", shape[1])
		}
	}
	return a.setType(descrEntry.FindStringSubmatch(string(header)))
}

func (a *Array) setType(descr []string) error {
	if descr == nil {
		return errors.New("the array holds records; save each field as an array of its own")
	}
	a.bigEndian = descr[1] == ">"
	kind := descr[2]
	count, _ := strconv.ParseInt(descr[3], 10, 24)
	for dtype, code := range descriptors {
		if code == kind+descr[3] {
			a.DType, a.size = dtype, dtype.Size()
			return nil
		}
	}
	switch {
	case kind == "S" && count > 0:
		a.DType, a.size = tensor.String, int(count)
	case kind == "U" && count > 0:
		a.DType, a.size, a.wide = tensor.String, 4*int(count), true
	case kind == "O":
		return errors.New("the array holds pickled Python objects; save it with a numeric or string dtype")
	default:
		return fmt.Errorf("the array's dtype %q is not supported", kind+descr[3])
	}
	return nil
}

func header(descr string, shape tensor.Shape) []byte {
	extents := strings.ReplaceAll(strings.Trim(shape.String(), "[]"), " ", ", ")
	if len(shape) == 1 {
		extents += ","
	}
	const prefixSize, alignment = 10, 64
	text := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': (%s), }", descr, extents)
	text += strings.Repeat(" ", -(prefixSize+len(text)+1)&(alignment-1)) + "\n"
	return append(binary.LittleEndian.AppendUint16([]byte(magic+"\x01\x00"), uint16(len(text))), text...)
}
