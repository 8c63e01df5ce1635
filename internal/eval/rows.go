package eval

// row combines two slices of out's length. out may be x itself.
type row[T any] = func(out, x, y []T)

func addRow[T number | string](out, x, y []T) {
	x, y = x[:len(out)], y[:len(out)]
	for i := range out {
		out[i] = x[i] + y[i]
	}
}

func subRow[T number](out, x, y []T) {
	x, y = x[:len(out)], y[:len(out)]
	for i := range out {
		out[i] = x[i] - y[i]
	}
}

func mulRow[T number](out, x, y []T) {
	x, y = x[:len(out)], y[:len(out)]
	for i := range out {
		out[i] = x[i] * y[i]
	}
}

func divRow[T number](out, x, y []T) {
	x, y = x[:len(out)], y[:len(out)]
	for i := range out {
		out[i] = x[i] / y[i]
	}
}

func remRow[T integer](out, x, y []T) {
	x, y = x[:len(out)], y[:len(out)]
	for i := range out {
		out[i] = x[i] % y[i]
	}
}

func maxRow[T ordered](out, x, y []T) {
	x, y = x[:len(out)], y[:len(out)]
	for i := range out {
		out[i] = max(x[i], y[i])
	}
}

func minRow[T ordered](out, x, y []T) {
	x, y = x[:len(out)], y[:len(out)]
	for i := range out {
		out[i] = min(x[i], y[i])
	}
}

func equalRow[T comparable](out []bool, x, y []T) {
	x, y = x[:len(out)], y[:len(out)]
	for i := range out {
		out[i] = x[i] == y[i]
	}
}

func lessRow[T ordered | string](out []bool, x, y []T) {
	x, y = x[:len(out)], y[:len(out)]
	for i := range out {
		out[i] = x[i] < y[i]
	}
}

func lessEqualRow[T ordered | string](out []bool, x, y []T) {
	x, y = x[:len(out)], y[:len(out)]
	for i := range out {
		out[i] = x[i] <= y[i]
	}
}

// each makes a row function for an op that is too rare to have a loop of its own.
func each[O, T any](f func(x, y T) O) func(out []O, x, y []T) {
	return func(out []O, x, y []T) {
		for i := range out {
			out[i] = f(x[i], y[i])
		}
	}
}
