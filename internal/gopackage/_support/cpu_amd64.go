//go:build !purego

package support

func cpuid(leaf uint32) (eax, ebx, ecx uint32)

// savedState returns the kinds of register that the operating system saves.
func savedState() uint32

func has(bits, wanted uint32) bool { return bits&wanted == wanted }

// supports reports whether this CPU runs an instruction set.
func supports(name string) bool {
	const (
		fmaAndXSAVE  = 1<<12 | 1<<27
		avx2         = 1 << 5
		avx512       = 1<<16 | 1<<17 | 1<<30 | 1<<31 // F, DQ, BW and VL
		vbmiAndVNNI  = 1<<1 | 1<<11
		ymmState     = 0x06
		zmmState     = 0xE6
		authenticAMD = 'A' | 'u'<<8 | 't'<<16 | 'h'<<24
	)
	leaves, vendor, _ := cpuid(0)
	if _, _, basic := cpuid(1); leaves < 7 || !has(basic, fmaAndXSAVE) {
		return false
	}
	_, features, more := cpuid(7)
	if name == "avx2" {
		return has(features, avx2) && has(savedState(), ymmState)
	}
	return has(features, avx512) && has(more, vbmiAndVNNI) && has(savedState(), zmmState) && (name == "avx512" || vendor == authenticAMD)
}
