// Package hdf5 reads the part of HDF5 that h5py writes by default: groups, text attributes and unchunked arrays.
package hdf5

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strings"
)

const signature = "\x89HDF\r\n\x1a\n"

// The types of the messages in an object's header.
const (
	dataspaceMessage    = 0x01
	linkInfoMessage     = 0x02
	datatypeMessage     = 0x03
	externalMessage     = 0x07
	layoutMessage       = 0x08
	attributeMessage    = 0x0c
	continuationMessage = 0x10
	symbolTableMessage  = 0x11
)

var errTruncated = errors.New("the HDF5 data is cut short or damaged")

// Is reports whether data starts like an HDF5 file.
func Is(data []byte) bool { return bytes.HasPrefix(data, []byte(signature)) }

// Object is a group or a dataset. It is not safe for concurrent use.
type Object struct {
	file     []byte
	messages []message
	children map[string]uint64 // the addresses of a group's members, once they are read
}

type message struct {
	kind int
	body []byte
}

// Open returns a file's root group. Arrays read from it share data.
func Open(data []byte) (*Object, error) {
	if !Is(data) {
		return nil, errors.New("not an HDF5 file")
	}
	c := at(data, uint64(len(signature)))
	version := c.uint(1)
	if version > 1 {
		return nil, errors.New("the HDF5 file is in a newer layout than h5py's default; save it without libver")
	}
	c.skip(4)
	offsetSize, lengthSize := c.uint(1), c.uint(1)
	c.skip(9 + 4*version)
	base, _, end := c.uint(8), c.uint(8), c.uint(8)
	c.skip(16) // the driver's block and the root's name
	root := c.uint(8)
	switch {
	case c.err != nil || end > uint64(len(data)):
		return nil, errTruncated
	case offsetSize != 8 || lengthSize != 8 || base != 0:
		return nil, errors.New("the HDF5 file does not use plain 64-bit addresses")
	}
	return readObject(data, root)
}

func readObject(file []byte, address uint64) (*Object, error) {
	c := at(file, address)
	if version := c.uint(2); c.err == nil && version != 1 {
		return nil, errors.New("an HDF5 object is damaged, or was written with track_order or libver")
	}
	count, _, size := c.uint(2), c.uint(4), c.uint(4)
	c.skip(4)
	o, blocks := &Object{file: file}, []*cursor{c.part(size)}
	for ; count > 0 && len(blocks) > 0; count-- {
		block := blocks[0]
		kind, size := int(block.uint(2)), block.uint(2)
		block.skip(4)
		body := block.part(size)
		if kind == continuationMessage {
			blocks = append(blocks, at(file, body.uint(8)).part(body.uint(8)))
		}
		if body.err != nil {
			return nil, body.err
		}
		if o.messages = append(o.messages, message{kind, body.data}); len(block.data) == 0 {
			blocks = blocks[1:]
		}
	}
	return o, c.err
}

// message returns the body of the first message of a kind, or nil.
func (o *Object) message(kind int) *cursor {
	for _, m := range o.messages {
		if m.kind == kind {
			return &cursor{data: m.body}
		}
	}
	return nil
}

// Find returns the object at a path below a group, or nil if there is none.
func (o *Object) Find(path string) (*Object, error) {
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		if err := o.readChildren(); err != nil {
			return nil, err
		}
		address, ok := o.children[name]
		if !ok {
			return nil, nil
		}
		var err error
		if o, err = readObject(o.file, address); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return o, nil
}

// readChildren walks a group's B-tree, whose leaves are symbol table nodes.
func (o *Object) readChildren() error {
	table := o.message(symbolTableMessage)
	if o.message(linkInfoMessage) != nil {
		return errors.New("an HDF5 group has links to other files, or was written with track_order or libver")
	} else if o.children != nil || table == nil {
		return nil
	}
	nodes, heap := []uint64{table.uint(8)}, at(o.file, table.uint(8))
	heap.skip(8)
	size, _, start := heap.uint(8), heap.uint(8), heap.uint(8)
	names := at(o.file, start).part(size)
	children, seen := map[string]uint64{}, map[uint64]bool{}
	// A sound tree names each node and member once, in at least 16 bytes of the file.
	for budget := len(o.file) / 16; len(nodes) > 0; {
		address := nodes[0]
		c := at(o.file, address)
		magic := string(c.take(4))
		c.skip(2)
		count := c.uint(2)
		if nodes, budget = nodes[1:], budget-int(count); budget < 0 || seen[address] || magic != "TREE" && magic != "SNOD" {
			return errTruncated
		}
		if seen[address] = true; magic == "TREE" {
			c.skip(16) // the siblings
		}
		for range count {
			name, child := c.uint(8), c.uint(8)
			if magic == "TREE" {
				nodes = append(nodes, child)
			} else {
				children[at(names.data, name).text()] = child
				c.skip(24)
			}
		}
		if c.err != nil {
			return c.err
		}
	}
	if table.err != nil || heap.err != nil || names.err != nil {
		return errTruncated
	}
	o.children = children
	return nil
}

// cursor reads little-endian fields. After it runs out it yields zeros, and err is set.
type cursor struct {
	data []byte
	err  error
}

func at(file []byte, address uint64) *cursor {
	c := &cursor{data: file}
	c.skip(address)
	return c
}

func (c *cursor) take(n uint64) []byte {
	if n > uint64(len(c.data)) {
		c.data, c.err = nil, errTruncated
		return nil
	}
	taken := c.data[:n:n]
	c.data = c.data[n:]
	return taken
}

func (c *cursor) skip(n uint64) { c.take(n) }

func (c *cursor) part(n uint64) *cursor {
	data := c.take(n)
	return &cursor{data, c.err}
}

func (c *cursor) uint(size uint64) uint64 {
	var field [8]byte
	copy(field[:], c.take(size))
	return binary.LittleEndian.Uint64(field[:])
}

func (c *cursor) extent() int { return int(min(c.uint(8), math.MaxInt)) }

// text reads a name, which ends at a zero byte.
func (c *cursor) text() string {
	const longest = 4096
	name, _, _ := bytes.Cut(c.data[:min(len(c.data), longest)], []byte{0})
	return string(name)
}
