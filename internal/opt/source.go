// Package opt is the machinery of the opt and translate commands: their flags, split input and diagnostics.
package opt

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/quern-ml/quern/internal/format/bytecode"
	"github.com/quern-ml/quern/internal/ir"
)

// Separator starts the line between two independent pieces of a file.
const Separator = "// -----"

// Source is a file, or a piece of one that starts at Line.
type Source struct {
	Name string
	Line int
	Text []byte
}

// open reads a file, or stdin if the path is "-".
func open(path string, stdin io.Reader) (Source, error) {
	source := Source{Name: path, Line: 1}
	var err error
	if path == "-" {
		source.Name = "<stdin>"
		source.Text, err = io.ReadAll(stdin)
	} else {
		source.Text, err = os.ReadFile(path)
	}
	if cause := (*fs.PathError)(nil); errors.As(err, &cause) {
		err = fmt.Errorf("cannot read %s: %w", source.Name, cause.Err)
	}
	return source, err
}

// Split cuts a file at each line that is just the separator.
func Split(file Source) []Source {
	var pieces []Source
	start, end, first, number := 0, 0, file.Line, file.Line
	for line := range bytes.Lines(file.Text) {
		if number++; string(bytes.TrimSpace(line)) == Separator {
			pieces = append(pieces, Source{file.Name, first, file.Text[start:end]})
			start, first = end+len(line), number
		}
		end += len(line)
	}
	return append(pieces, Source{file.Name, first, file.Text[start:]})
}

// Parse returns the verified module.
func (s Source) Parse() (*ir.Op, error) {
	if bytecode.Is(s.Text) {
		return bytecode.ReadAny(s.Name, s.Text)
	}
	if bytes.IndexByte(s.Text[:min(len(s.Text), 64)], 0) >= 0 {
		return nil, errors.New("the file is not MLIR text in UTF-8; quern translate and quern convert read other formats")
	}
	module, err := ir.ParseAt(s.Name, s.Line, s.Text)
	if err != nil {
		return nil, err
	}
	return module, ir.Verify(module)
}

// diagnostic is an error or a warning.
type diagnostic struct {
	severity, message string
	loc               ir.Loc
}

// diagnosticsOf returns one diagnostic for each error that err joins.
func diagnosticsOf(severity string, err error) []diagnostic {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		var all []diagnostic
		for _, each := range joined.Unwrap() {
			all = append(all, diagnosticsOf(severity, each)...)
		}
		return all
	}
	if placed := (*ir.Error)(nil); errors.As(err, &placed) {
		return []diagnostic{{severity, strings.Replace(err.Error(), placed.Error(), placed.Err.Error(), 1), placed.Loc}}
	}
	return []diagnostic{{severity: severity, message: err.Error()}}
}

// show writes "file:line:column: severity: message", then the line with a caret under the place.
func (s Source) show(w io.Writer, d diagnostic) {
	place := d.loc.String()
	if d.loc.File != s.Name {
		place = strings.TrimSuffix(s.Name+": "+place, ": ")
	}
	fmt.Fprintf(w, "%s: %s: %s\n", place, d.severity, strings.TrimPrefix(d.message, s.Name+": "))
	number := s.Line
	for line := range bytes.Lines(s.Text) {
		if d.loc.File == s.Name && number == int(d.loc.Line) {
			fmt.Fprint(w, excerpt(bytes.TrimRight(line, "\r\n"), int(d.loc.Col)-1))
			return
		}
		number++
	}
}

// excerpt returns the part of a line around a column, and a second line with a caret under it.
func excerpt(line []byte, column int) string {
	const reach = 120
	column = max(0, min(column, len(line)))
	printable := func(c rune) rune {
		if c < ' ' || c == 0x7F {
			return ' '
		}
		return c
	}
	before := strings.Map(printable, string(line[max(0, column-reach):column]))
	after := strings.Map(printable, string(line[column:min(len(line), column+reach)]))
	return before + after + "\n" + strings.Repeat(" ", len([]rune(before))) + "^\n"
}
