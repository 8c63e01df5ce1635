package native

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/windows"
)

func mapCode(size int, fill func([]byte)) ([]byte, error) {
	address, err := windows.VirtualAlloc(0, uintptr(size), windows.MEM_COMMIT|windows.MEM_RESERVE, windows.PAGE_READWRITE)
	if err != nil {
		return nil, err
	}
	pages := unsafe.Slice((*byte)(unsafe.Add(nil, address)), size)
	fill(pages)
	var previous uint32
	if windows.VirtualProtect(address, uintptr(size), windows.PAGE_EXECUTE_READ, &previous) != nil {
		unmap(pages)
		return nil, errNoExecutableMemory
	}
	return pages, nil
}

func mapData(int) (pages, usable []byte, err error) { return nil, nil, errors.ErrUnsupported }

func unmap(pages []byte) {
	_ = windows.VirtualFree(uintptr(unsafe.Pointer(&pages[0])), 0, windows.MEM_RELEASE)
}
