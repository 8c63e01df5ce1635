package transpose

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestMatrix(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	extents := []int{1, 3, 4, 7, 64, 65, 134}
	for _, rows := range extents {
		for _, columns := range extents {
			outStride, xStride := columns+2, rows+1
			data := make([]byte, 1+4*((columns-1)*xStride+rows))
			_, _ = random.Read(data)
			x, got, want := Words(data[1:]), make([]Word, rows*outStride), make([]Word, rows*outStride)
			for i := range rows * columns {
				want[i/columns*outStride+i%columns] = x[i%columns*xStride+i/columns]
			}
			if Matrix(got, x, rows, columns, outStride, xStride); !slices.Equal(got, want) {
				t.Errorf("%d×%d is wrong", rows, columns)
			}
		}
	}
}

func BenchmarkMatrix(b *testing.B) {
	const rows, columns = 512, 4608
	x, out := slices.Repeat([]Word{{1}}, 8*rows*columns), make([]Word, 8*rows*columns)
	b.SetBytes(4 * rows * columns)
	for i := 0; b.Loop(); i = (i + rows*columns) % len(x) {
		Matrix(out[i:], x[i:], rows, columns, columns, rows)
	}
}
