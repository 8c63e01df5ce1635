//go:build unix

package mapfile

import (
	"os"

	"golang.org/x/sys/unix"
)

func mapMemory(file *os.File, size int) ([]byte, error) {
	return unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ, unix.MAP_SHARED)
}

func unmapMemory(data []byte) error { return unix.Munmap(data) }

func evictMemory(data []byte) { _ = unix.Madvise(data, unix.MADV_DONTNEED) }
