package quantize

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
)

// Signature returns the function of the signature with the given name.
func Signature(module *ir.Op, name string) (*ir.Op, error) {
	var names []string
	for _, fn := range tfl.Entries(module) {
		if names = append(names, tfl.SignatureKeys(fn)...); slices.Contains(tfl.SignatureKeys(fn), name) {
			return fn, nil
		}
	}
	return nil, fmt.Errorf("the model has no signature %q; it has %q", name, names)
}

func signatureName(fn *ir.Op) string { return append(tfl.SignatureKeys(fn), fn.Symbol())[0] }

// otherSignatures returns the names of the signatures after the first that have samples, and the exceptions for those
// that compute with real numbers and have none. Samples that name the first signature become o.Data.
func (o *Options) otherSignatures(main *ir.Op) (names []string, unsampled []Exception, err error) {
	sampled := map[*ir.Op]bool{main: o.Data.Len > 0}
	for _, name := range slices.Sorted(maps.Keys(o.Signatures)) {
		switch fn, err := Signature(main.Parent(), name); {
		case err != nil:
			return nil, nil, err
		case sampled[fn]:
			return nil, nil, fmt.Errorf("the samples of signature %q are given twice", name)
		case fn == main:
			o.Data, sampled[fn] = o.Signatures[name], true
		case o.Mode.Calibrated():
			names, sampled[fn] = append(names, name), true
		}
	}
	for _, fn := range tfl.Entries(main.Parent())[1:] {
		if o.Mode.Calibrated() && !sampled[fn] && slices.ContainsFunc(fn.Inside(), isLayer) {
			unsampled = append(unsampled, Exception{signatureName(fn), "signature", Float32, "it has no samples"})
		}
	}
	return names, unsampled, nil
}

// ErrFloatRemains is the error for a model whose activations cannot all be int8, unless the options allow float.
var ErrFloatRemains = errors.New("not every activation can be int8")

// mostListed is the number of layers that an error names.
const mostListed = 12

// refuseFloat returns an error that lists the float layers, if the options promise int8 activations throughout.
func (o Options) refuseFloat(exceptions []Exception) error {
	var lines []string
	advice := "--allow-float leaves them in float32"
	for _, e := range exceptions {
		if e.Mode == Float32 && e.Reason != movesFloat {
			lines = append(lines, fmt.Sprintf("%s %q: %s", strings.TrimPrefix(e.Op, "tfl."), e.Layer, e.Reason))
		}
		if e.Op == "signature" {
			advice = "give each signature samples with --calibrate-signature NAME=DATA, convert one alone with --signature, or pass --allow-float"
		}
	}
	if len(lines) == 0 || o.floatAllowed() {
		return nil
	}
	if len(lines) > mostListed {
		lines = append(lines[:mostListed], fmt.Sprintf("and %d more", len(lines)-mostListed))
	}
	return fmt.Errorf("%w:\n  %s\n%s", ErrFloatRemains, strings.Join(lines, "\n  "), advice)
}
