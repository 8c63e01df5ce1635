package main

import (
	"os"
	"runtime"
	"runtime/debug"

	"github.com/quern-ml/quern/internal/kernel/native"
)

// tuneHeap suits the Go heap to a short job that makes and drops copies of weights, until the result is called.
func tuneHeap() (restore func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	// Touching new memory a small page at a time takes longer than the arithmetic. The advice stays with the addresses,
	// which the heap uses again once this block, which nothing touches, has been collected.
	const advised = 256 << 20
	// The ballast is not touched either. With it, garbage may reach about 30 MB and a tenth of what is live.
	const ballastSize, percent = 288 << 20, 10
	debug.SetGCPercent(-1)
	ballast := make([]byte, ballastSize)
	native.AdviseHuge(make([]byte, advised))
	runtime.GC()
	debug.SetGCPercent(percent)
	return func() {
		debug.SetGCPercent(100)
		runtime.KeepAlive(ballast)
	}
}
