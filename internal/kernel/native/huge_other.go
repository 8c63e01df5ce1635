//go:build !linux

package native

// AdviseHuge does nothing on this system.
func AdviseHuge([]byte) {}
