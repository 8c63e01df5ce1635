// Command server classifies the images that are posted to it. README.md shows how to use it.
package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"image"
	"io"
	"log"
	"net/http"
	"runtime"
	"slices"
	"time"

	"github.com/quern-ml/quern"
	"github.com/quern-ml/quern/images"
	"github.com/quern-ml/quern/tensor"
)

// A small file can hold a huge picture, so both are bounded.
const maxBytes, maxPixels = 16 << 20, 50_000_000

const topClasses = 3

func main() {
	address := flag.String("listen", "localhost:8080", "serve on this `address`")
	flag.Parse()
	if flag.NArg() != 1 {
		log.Fatal("usage: server [-listen address] model.tflite")
	}
	// Requests already run side by side, so each does best on one thread.
	model, err := quern.Load(flag.Arg(0), quern.WithThreads(1))
	if err != nil {
		log.Fatal(err)
	}
	handler, err := newHandler(model)
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("post images to http://%s/classify", *address)
	server := &http.Server{Addr: *address, Handler: handler, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, WriteTimeout: 2 * time.Minute}
	log.Fatal(server.ListenAndServe())
}

type classifier struct {
	model *quern.Model
	// turns bounds the pictures that are in memory at once.
	turns chan struct{}
}

type class struct {
	Class int     `json:"class"`
	Label string  `json:"label,omitempty"`
	Score float32 `json:"score"`
}

func newHandler(model *quern.Model) (http.Handler, error) {
	if len(model.Inputs()) != 1 || len(model.Outputs()) != 1 {
		return nil, errors.New("the model must take one image and give one list of scores")
	}
	mux := http.NewServeMux()
	mux.Handle("POST /classify", classifier{model, make(chan struct{}, runtime.GOMAXPROCS(0))})
	return mux, nil
}

func (c classifier) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		http.Error(w, fmt.Sprintf("the image is over %d bytes", maxBytes), http.StatusRequestEntityTooLarge)
		return
	} else if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	select {
	case c.turns <- struct{}{}:
		defer func() { <-c.turns }()
	case <-r.Context().Done():
		return
	}
	picture, err := decode(data)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	classes, err := c.classify(r, picture)
	if err != nil {
		log.Print(err)
		http.Error(w, "the model failed", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	if err := json.NewEncoder(w).Encode(classes); err != nil {
		log.Print(err)
	}
}

func decode(data []byte) (images.Image, error) {
	// Package images has registered its formats.
	if size, _, err := image.DecodeConfig(bytes.NewReader(data)); err == nil && int64(size.Width)*int64(size.Height) > maxPixels {
		return images.Image{}, fmt.Errorf("the image is over %d pixels", maxPixels)
	}
	return images.Decode(data)
}

func (c classifier) classify(r *http.Request, picture images.Image) ([]class, error) {
	input, output := c.model.Inputs()[0], c.model.Outputs()[0]
	pixels, err := picture.Tensor(input, images.NormalizationOf(input))
	if err != nil {
		return nil, err
	}
	results, err := c.model.Run(r.Context(), pixels)
	if err != nil {
		return nil, err
	}
	scores, err := output.Dequantize(results[0])
	if err != nil {
		return nil, err
	}
	classes := make([]class, scores.Len())
	for i, score := range tensor.Data[float32](scores) {
		if classes[i] = (class{Class: i, Score: score}); i < len(output.Labels) {
			classes[i].Label = output.Labels[i]
		}
	}
	slices.SortStableFunc(classes, func(a, b class) int { return cmp.Compare(b.Score, a.Score) })
	return classes[:min(topClasses, len(classes))], nil
}
