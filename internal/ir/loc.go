package ir

import "fmt"

// Loc says where an op came from: a place in a text file, a layer or tensor name, or both.
type Loc struct {
	Name      string
	File      string
	Line, Col int32
}

// String returns "file:line:column", or else the quoted name, or else "".
func (l Loc) String() string {
	switch {
	case l.File != "":
		return fmt.Sprintf("%s:%d:%d", l.File, l.Line, l.Col)
	case l.Name != "":
		return fmt.Sprintf("%q", l.Name)
	}
	return ""
}

// Error is a fault at a known place.
type Error struct {
	Loc Loc
	Err error
}

func (e *Error) Error() string {
	if place := e.Loc.String(); place != "" {
		return place + ": " + e.Err.Error()
	}
	return e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// Errorf returns an error at op's place, in MLIR's form: 'tf.Add' op ….
func (op *Op) Errorf(format string, args ...any) error {
	return &Error{op.Loc, fmt.Errorf("'%s' op %w", op.Name(), fmt.Errorf(format, args...))}
}

// OnWarning sets where the warnings about anything in a module go. Without it they are dropped.
func (op *Op) OnWarning(report func(*Error)) { op.regions[0].warn = report }

// Warnf reports something doubtful at op's place that does not stop the work.
func (op *Op) Warnf(format string, args ...any) {
	for outer := op; outer != nil; outer = outer.Parent() {
		if len(outer.regions) > 0 && outer.regions[0].warn != nil {
			outer.regions[0].warn(&Error{op.Loc, fmt.Errorf(format, args...)})
			return
		}
	}
}
