//go:build !linux

package support

func adviseHuge([]byte) {}
