//go:build !unix

package mapfile

import (
	"errors"
	"os"
)

func mapMemory(*os.File, int) ([]byte, error) { return nil, errors.ErrUnsupported }

func unmapMemory([]byte) error { return nil }

func evictMemory([]byte) {}
