// Package quern runs TensorFlow Lite models in pure Go.
//
//	model, err := quern.Load("classifier.tflite")
//	…
//	outputs, err := model.Run(ctx, tensor.Of(pixels, 1, 224, 224, 3))
//	…
//	scores := tensor.Data[float32](outputs[0])
//
// One Model serves any number of goroutines with one copy of its weights. Model files are treated as untrusted.
//
// Converting and quantizing are in package convert, which a program that only runs models does not link.
package quern
