// Package mapfile gives a file's contents as memory, without copying them where the system allows it.
package mapfile

import (
	"io"
	"math"
	"os"
)

// File is a file's contents. They must not be changed, and the file must not be truncated while they are in use.
type File struct {
	Data   []byte
	mapped bool
}

// Open maps a file, or else reads it.
func Open(path string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() == 0 || info.Size() > math.MaxInt {
		// A pipe or a device may never end.
		const maxStream = min(2<<30, math.MaxInt)
		data, err := io.ReadAll(io.LimitReader(file, maxStream))
		return &File{Data: data}, err
	}
	if data, err := mapMemory(file, int(info.Size())); err == nil {
		return &File{data, true}, nil
	}
	data := make([]byte, info.Size())
	_, err = io.ReadFull(file, data)
	return &File{Data: data}, err
}

// Evict takes a mapped file's pages out of the process's resident memory. They come back if they are read again.
func (f *File) Evict() {
	if f.mapped {
		evictMemory(f.Data)
	}
}

// Close releases the memory. Nothing may refer to Data afterwards.
func (f *File) Close() error {
	data, mapped := f.Data, f.mapped
	if *f = (File{}); mapped {
		return unmapMemory(data)
	}
	return nil
}
