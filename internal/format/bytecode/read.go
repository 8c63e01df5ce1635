// Package bytecode reads StableHLO portable artifacts: MLIR bytecode whose ops are in the versioned dialect VHLO.
package bytecode

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	flatbuffers "github.com/google/flatbuffers/go"

	_ "github.com/quern-ml/quern/internal/dialect/std"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
)

const magic = "ML\xefR"

// The versions of the format, by what each added.
const (
	withDialectVersions = 1 + iota
	withRegionSections
	withUseOrders
	withOptionalArgLocations
	withProperties
	newestVersion
)

// The sections.
const (
	stringSection = iota
	dialectSection
	entrySection
	entrySizeSection
	opSection
	propertySection = 8
)

// Is reports whether data is an artifact, bare or inside a serialized jax.export.Exported.
func Is(data []byte) bool { return bytes.HasPrefix(unwrap(data), []byte(magic)) }

// ReadAny returns the verified module in a file that is either an artifact or MLIR text.
func ReadAny(name string, data []byte) (*ir.Op, error) {
	if Is(data) {
		module, err := Read(data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		return module, nil
	}
	module, err := ir.Parse(name, data)
	if err != nil {
		return nil, err
	}
	return module, ir.Verify(module)
}

// unwrap returns the module in a serialized jax.export.Exported, and any other data unchanged.
func unwrap(data []byte) (module []byte) {
	const moduleField = 4 + 2*13
	if module = data; bytes.HasPrefix(data, []byte(magic)) {
		return data
	}
	defer func() { _ = recover() }() // the library checks no offset
	table := flatbuffers.Table{Bytes: data[:len(data):len(data)], Pos: flatbuffers.GetUOffsetT(data)}
	if field := flatbuffers.UOffsetT(table.Offset(moduleField)); field != 0 {
		return table.ByteVector(table.Pos + field)
	}
	return data
}

type reader struct {
	version      uint64
	strings      []string
	dialects     []string
	opNames      []string
	attrs, types []*entry
	properties   []stream
	values       []*ir.Value // those in scope, by number; nil until defined
	depth        int
	budget       int // what is left to spend on expanding shared entries
	cost         int // of the entry being decoded
}

// Read returns an artifact's module with StableHLO ops, verified. Its constants share memory with data.
func Read(data []byte) (module *ir.Op, err error) {
	if !Is(data) {
		return nil, errors.New("the data is not MLIR bytecode")
	}
	defer fail.Into(&err)
	file := &stream{data: unwrap(data)}
	file.take(uint64(len(magic)))
	r := &reader{version: file.uint(), budget: 64*len(data) + 1<<20}
	if producer := file.terminated(); r.version > newestVersion {
		fail.With("%q wrote bytecode of version %d, and the newest known is %d", producer, r.version, newestVersion)
	}
	sections := map[byte]*stream{}
	for len(file.data) > 0 {
		id, body := file.section()
		sections[id] = &body
	}
	for id := range byte(opSection + 1) {
		if sections[id] == nil {
			file.damaged("section %d is missing", id)
		}
	}
	r.readStrings(sections[stringSection])
	r.readDialects(sections[dialectSection])
	r.locateEntries(sections[entrySizeSection], sections[entrySection])
	if s := sections[propertySection]; s != nil && len(s.data) > 0 {
		r.properties = list(s, s.blob)
	}
	var top ir.Block
	if r.block(sections[opSection], &top, &numbering{}); !top.First().Is(ir.ModuleOp) {
		fail.With("the bytecode holds no module")
	}
	module = top.First()
	if module.Detach(); module.Regions() == nil || module.Body() == nil {
		fail.With("the bytecode's module has no body")
	}
	return module, ir.Verify(module)
}

// readStrings reads the sizes, which are listed last first, and then the text.
func (r *reader) readStrings(s *stream) {
	for _, size := range slices.Backward(list(s, s.uint)) {
		r.strings = append(r.strings, strings.TrimSuffix(string(s.take(size).data), "\x00"))
	}
}

// name reads a string's number, which has a flag from some version on.
func (r *reader) name(s *stream, flaggedSince uint64) (string, bool) {
	if r.version < flaggedSince {
		return at(s, "string", r.strings, s.uint()), false
	}
	index, flag := s.flagged()
	return at(s, "string", r.strings, index), flag
}

func (r *reader) readDialects(s *stream) {
	r.dialects = list(s, func() string {
		name, versioned := r.name(s, withDialectVersions)
		if versioned {
			s.section()
		}
		return name
	})
	if r.version >= withOptionalArgLocations {
		s.uint() // the number of op names
	}
	for len(s.data) > 0 {
		dialect := at(s, "dialect", r.dialects, s.uint())
		for range s.count() {
			name, _ := r.name(s, withProperties)
			r.spend(len(dialect) + len(name))
			r.opNames = append(r.opNames, dialect+"."+name)
		}
	}
}

// spend keeps a small file from standing for a huge module by referring to the same entries again and again.
func (r *reader) spend(cost int) {
	if r.budget -= cost; r.budget < 0 {
		fail.With("the bytecode is damaged: it refers to the same data too many times")
	}
}

func (r *reader) descend() {
	const maxDepth = 1000
	if r.depth++; r.depth > maxDepth {
		fail.With("the bytecode nests more than %d deep", maxDepth)
	}
}
