package transpose

// fourInVectors does the start of Four, and returns how many words of each row that took.
//
//go:noescape
func fourInVectors(out *Word, stride int, a, b, c, d *Word, n int) int
