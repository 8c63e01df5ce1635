package rewrite

import "fmt"

// Unknown returns the error for a name that is not among the known ones, suggesting the nearest.
func Unknown(kind, name string, known []string) error {
	if len(known) == 0 {
		return fmt.Errorf("unknown %s %q", kind, name)
	}
	nearest := known[0]
	for _, candidate := range known {
		if editDistance(name, candidate) < editDistance(name, nearest) {
			nearest = candidate
		}
	}
	return fmt.Errorf("unknown %s %q; did you mean %q?", kind, name, nearest)
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
