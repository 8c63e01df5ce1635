//go:build !amd64

package transpose

func fourInVectors(_ *Word, _ int, _, _, _, _ *Word, _ int) int { return 0 }
