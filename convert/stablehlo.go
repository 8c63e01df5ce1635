package convert

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/format/bytecode"
	"github.com/quern-ml/quern/internal/ir"
)

// exporting turns the source into StableHLO.
var exporting = slices.Concat(settling, []step{
	{"tf-shape-inference", "", tfOps},
	{"tfl-legalize-tf-while", "", flow},
	{"inline", "", flow + " tfl.while tfl.if"},
	{"raise-to-stablehlo", "", ""},
	{"cse", "", ""},
})

// steps returns the pipeline that leads to the chosen format.
func (c *conversion) steps() []step {
	if c.options.StableHLO {
		return exporting
	}
	return slices.Concat(lowering, c.fitting())
}

// export writes the source as StableHLO of fixed shapes, whose first function is @main.
func (c *conversion) export(source *ir.Op) (*ir.Op, error) {
	if batched := c.openBatches(source); len(batched) > 0 {
		c.notef("the batch size of %s is fixed at 1; --input-shape sets another", namesOf(batched))
		closeBatches(batched)
	}
	if open := openInputs(source); len(open) > 0 {
		return nil, fmt.Errorf("the shape of %s is open; set it with --input-shape", namesOf(open))
	}
	module := source.Clone(ir.Mapping{})
	module.OnWarning(func(warning *ir.Error) { c.notef("%v", warning.Err) })
	if err := runSteps(module, exporting, c.done); err != nil {
		return nil, err
	}
	tfl.Entries(module)[0].SetAttr("sym_name", ir.StringAttr("main"))
	return module, nil
}

func (c *conversion) readArtifact(data []byte) (*ir.Op, error) {
	module, err := bytecode.Read(data)
	if err == nil {
		nameJAXPorts(module)
	}
	return module, err
}

// nameJAXPorts names a JAX program's inputs and outputs after its Python arguments and results: result['logits'] becomes logits.
func nameJAXPorts(module *ir.Op) {
	fn := module.Resolve("main")
	if !fn.Is(ir.FuncOp) || fn.Attr(tf.EntryFunction) != nil || fn.ResultAttrs(0).Get("jax.result_info") == nil {
		return
	}
	taken := map[string]bool{"": true}
	name := func(ports []tfl.Port, kind string, attrs func(i int) ir.DictAttr) []tfl.Port {
		for i := range ports {
			info, _ := cmp.Or(attrs(i).Get("jax.global_constant"), attrs(i).Get("jax.arg_info"), attrs(i).Get("jax.result_info")).(ir.StringAttr)
			words := strings.FieldsFunc(string(info), func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) })
			if len(words) > 1 && words[0] == "result" && !unicode.IsDigit(rune(words[1][0])) {
				words = words[1:]
			}
			text := strings.Join(words, "_")
			for n := i; taken[text]; n++ {
				text = fmt.Sprint(kind, n)
			}
			ports[i].Name, ports[i].Key, taken[text] = text, text, true
		}
		return ports
	}
	tfl.SetPorts(fn, name(tfl.Inputs(fn), "input", fn.ArgAttrs), name(tfl.Outputs(fn), "output", fn.ResultAttrs))
	fn.SetAttr(tf.ExportedNames, ir.ArrayAttr{ir.StringAttr("serving_default")})
}
