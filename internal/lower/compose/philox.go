package compose

import "math/bits"

// Philox is Philox4x32-10 (Salmon and others, 2011), at the counter high × 2⁶⁴ + low.
func Philox(key, low, high uint64) []uint32 {
	x, k0, k1 := [4]uint32{uint32(low), uint32(low >> 32), uint32(high), uint32(high >> 32)}, uint32(key), uint32(key>>32)
	for range 10 {
		high0, low0 := bits.Mul32(0xD2511F53, x[0])
		high1, low1 := bits.Mul32(0xCD9E8D57, x[2])
		x = [4]uint32{high1 ^ x[1] ^ k0, low1, high0 ^ x[3] ^ k1, low0}
		k0, k1 = k0+0x9E3779B9, k1+0xBB67AE85
	}
	return x[:]
}
