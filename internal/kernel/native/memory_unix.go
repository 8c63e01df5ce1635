//go:build unix

package native

import "golang.org/x/sys/unix"

func mapPages(size int) ([]byte, error) {
	return unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
}

func mapCode(size int, fill func([]byte)) ([]byte, error) {
	pages, err := mapPages(size)
	if err != nil {
		return nil, err
	}
	fill(pages)
	if unix.Mprotect(pages, unix.PROT_READ|unix.PROT_EXEC) != nil {
		unmap(pages)
		return nil, errNoExecutableMemory
	}
	return pages, nil
}

func mapData(size int) (pages, usable []byte, err error) {
	const hugePage = 2 << 20
	rounded := (size + hugePage - 1) &^ (hugePage - 1)
	if pages, err = mapPages(rounded + hugePage); err != nil {
		return nil, nil, err
	}
	usable = alignTo(pages, hugePage)
	AdviseHuge(usable[:rounded])
	return pages, usable[:size], nil
}

func unmap(pages []byte) { _ = unix.Munmap(pages) }
