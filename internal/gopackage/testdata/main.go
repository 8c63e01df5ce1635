// Command main runs the generated package on the inputs in a JSON file, and prints its results.
package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"testing"

	"example.test/model"
)

func main() {
	var in struct {
		Image []float32
		Rows  []int32
	}
	if err := json.NewDecoder(os.Stdin).Decode(&in); err != nil {
		panic(err)
	}
	features, quantized, classes, err := model.Run(in.Image, in.Rows)
	fmt.Println(model.InstructionSet())
	fmt.Println(features, quantized, classes, err)
	fmt.Printf("%q %v\n", model.Inputs[0].Name, model.Outputs[1].Scale)
	fmt.Println(testing.AllocsPerRun(2, func() { _ = model.RunInto(in.Image, in.Rows, features, quantized, classes) }))
	fmt.Println(model.RunInto(in.Image[1:], in.Rows, features, quantized, classes) != nil)
	in.Image[len(in.Image)/2] = float32(math.Inf(1))
	features, _, _, _ = model.Run(in.Image, in.Rows)
	infinite := 0
	for _, x := range features {
		if math.IsInf(float64(x), 0) {
			infinite++
		}
	}
	fmt.Println(infinite)
	in.Rows[0] = 99
	fmt.Println(model.RunInto(in.Image, in.Rows, features, quantized, classes))
}
