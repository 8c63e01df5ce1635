package native

import "golang.org/x/sys/unix"

// AdviseHuge saves page faults at load, and gives physically even use of the caches at run time.
func AdviseHuge(pages []byte) { _ = unix.Madvise(pages, unix.MADV_HUGEPAGE) }
