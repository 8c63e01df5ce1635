// Package fail stops deeply nested code, such as the reader of a file, with an error that its entry point returns.
//
// A failure is a panic that only this package recovers. Any other panic is a bug, and passes through.
package fail

import "fmt"

// Failure is the value of the panic.
type Failure struct{ Err error }

// With fails with a formatted error.
func With(format string, args ...any) { panic(Failure{fmt.Errorf(format, args...)}) }

// Unless fails with a formatted error if the condition does not hold.
func Unless(holds bool, format string, args ...any) {
	if !holds {
		With(format, args...)
	}
}

// On fails with err, unless that is nil.
func On(err error) {
	if err != nil {
		panic(Failure{err})
	}
}

// Catch calls run, and returns its failure.
func Catch(run func()) (err error) {
	defer Into(&err)
	run()
	return nil
}

// Into stores a failure in err. It must be deferred.
func Into(err *error) {
	if failure := errorOf(recover()); failure != nil {
		*err = failure
	}
}

// Wrap lets a failure go on with the error that wrap makes of it. It must be deferred.
func Wrap(wrap func(error) error) {
	if failure := errorOf(recover()); failure != nil {
		panic(Failure{wrap(failure)})
	}
}

func errorOf(recovered any) error {
	failure, ours := recovered.(Failure)
	if recovered != nil && !ours {
		panic(recovered)
	}
	return failure.Err
}
