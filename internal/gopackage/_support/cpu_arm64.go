//go:build !purego

package support

import (
	"encoding/binary"
	"os"
	"runtime"
)

// supports reports whether this CPU runs an instruction set. Every Mac has the dot products; Linux says so in its auxiliary vector.
func supports(name string) bool {
	const capabilities, dotProduct = 16, 1 << 20
	if name == "neon" || runtime.GOOS == "darwin" {
		return true
	}
	entries, _ := os.ReadFile("/proc/self/auxv")
	for ; len(entries) >= 16; entries = entries[16:] {
		if binary.LittleEndian.Uint64(entries) == capabilities {
			return binary.LittleEndian.Uint64(entries[8:])&dotProduct != 0
		}
	}
	return false
}
