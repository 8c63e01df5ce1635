// Package transpose swaps the axes of matrices of 32-bit words, which is most of the work of preparing weights.
package transpose

import "unsafe"

// Word is any four bytes. It need not be aligned.
type Word [4]byte

// Words views the whole words in data.
func Words(data []byte) []Word {
	return unsafe.Slice((*Word)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/4)
}

// Four sets out[i×stride + k] to the i-th word of the k-th row. The first row gives the length, and stride must be positive.
func Four(out []Word, stride int, a, b, c, d []Word) {
	n := len(a)
	if n == 0 {
		return
	}
	_, _, _, _ = out[(n-1)*stride+3], b[n-1], c[n-1], d[n-1]
	for i := fourInVectors(&out[0], stride, &a[0], &b[0], &c[0], &d[0], n); i < n; i++ {
		to := (*[4]Word)(out[i*stride:])
		to[0], to[1], to[2], to[3] = a[i], b[i], c[i], d[i]
	}
}

// Matrix sets out[r×outStride + c] = x[c×xStride + r]. It goes by way of a dense tile,
// since rows that lie a power of two apart would push each other out of the cache.
func Matrix(out, x []Word, rows, columns, outStride, xStride int) {
	const side = 64
	var tile [side * side]Word
	for top := 0; top < rows; top += side {
		height := min(side, rows-top)
		for left := 0; left < columns; left += side {
			width, from, c := min(side, columns-left), x[left*xStride+top:], 0
			for ; c+4 <= width; c += 4 {
				Four(tile[c:], side, from[c*xStride:][:height], from[(c+1)*xStride:], from[(c+2)*xStride:], from[(c+3)*xStride:])
			}
			for ; c < width; c++ {
				for r, word := range from[c*xStride:][:height] {
					tile[r*side+c] = word
				}
			}
			for r := range height {
				copy(out[(top+r)*outStride+left:][:width], tile[r*side:])
			}
		}
	}
}
