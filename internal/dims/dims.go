// Package dims does arithmetic on lists of axes and extents.
package dims

import "slices"

// Range returns start, start+1, … end−1.
func Range(start, end int) []int {
	axes := make([]int, max(end-start, 0))
	for i := range axes {
		axes[i] = start + i
	}
	return axes
}

// Others returns, in order, the axes below rank that are in none of the lists.
func Others(rank int, lists ...[]int) []int {
	var axes []int
	listed := slices.Concat(lists...)
	for axis := range rank {
		if !slices.Contains(listed, axis) {
			axes = append(axes, axis)
		}
	}
	return axes
}

// Pick returns the items at the given places. Of a shape and a permutation, that is the shape of the transpose.
func Pick[T any](items []T, places []int) []T {
	picked := make([]T, len(places))
	for i, place := range places {
		picked[i] = items[place]
	}
	return picked
}

// Places returns where each wanted item is among items, or -1.
func Places[T comparable](items, wanted []T) []int {
	places := make([]int, len(wanted))
	for i, item := range wanted {
		places[i] = slices.Index(items, item)
	}
	return places
}

// Distinct reports whether the axes are all below rank, and none is negative or repeated.
func Distinct(axes []int, rank int) bool {
	seen := make([]bool, rank)
	for _, axis := range axes {
		if axis < 0 || axis >= rank || seen[axis] {
			return false
		}
		seen[axis] = true
	}
	return true
}

// IsPermutation reports whether perm names each axis below rank once.
func IsPermutation(perm []int, rank int) bool { return len(perm) == rank && Distinct(perm, rank) }

// Inverse returns the permutation that undoes perm.
func Inverse(perm []int) []int {
	inverse := make([]int, len(perm))
	for i, axis := range perm {
		inverse[axis] = i
	}
	return inverse
}

// Move returns the permutation that gives one axis a new place, and keeps the order of the others.
func Move(rank, from, to int) []int {
	return slices.Insert(slices.Delete(Range(0, rank), from, from+1), to, from)
}

// KeepsOrder reports whether transposing a shape moves only axes of extent 1, and so is a reshape.
func KeepsOrder(shape, perm []int) bool {
	return slices.IsSorted(slices.DeleteFunc(slices.Clone(perm), func(axis int) bool { return shape[axis] == 1 }))
}

// WithoutOnes returns the extents that are not 1.
func WithoutOnes(shape []int) []int {
	return slices.DeleteFunc(slices.Clone(shape), func(extent int) bool { return extent == 1 })
}

// Spread returns the extent of an axis whose entries are moved step apart.
func Spread(extent, step int) int { return max((extent-1)*step+1, 0) }

// SamePadding returns what the padding mode SAME puts before and after an axis.
func SamePadding(extent, taps, stride, dilation int) (low, high int) {
	total := max((extent-1)/stride*stride+(taps-1)*dilation+1-extent, 0)
	return total / 2, total - total/2
}

// Unzip splits a table of paddings, a pair for each axis, into those before and those after.
func Unzip(table []int) (low, high []int) {
	low, high = make([]int, len(table)/2), make([]int, len(table)/2)
	for axis := range low {
		low[axis], high[axis] = table[2*axis], table[2*axis+1]
	}
	return low, high
}
