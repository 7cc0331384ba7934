// Command rebuild writes the default model to the named file. Run it with
// `go generate ./models`.
package main

import (
	"context"
	"log"
	"os"
	"runtime"

	"weir/internal/corpus"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: rebuild FILE.onnx")
	}
	model, err := corpus.Fit(context.Background(), corpus.Stages, runtime.GOMAXPROCS(0), func(line string) { log.Print(line) })
	if err == nil {
		err = os.WriteFile(os.Args[1], model.Bytes, 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}
