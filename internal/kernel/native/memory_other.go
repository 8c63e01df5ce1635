//go:build !unix && !(windows && amd64)

package native

import "errors"

func mapCode(int, func([]byte)) ([]byte, error) { return nil, errNoExecutableMemory }

func mapData(int) (pages, usable []byte, err error) { return nil, nil, errors.ErrUnsupported }

func unmap([]byte) {}
