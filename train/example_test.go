package train_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"weir/train"
)

func ExampleRun() {
	options := train.DefaultOptions()
	options.Binary = true
	model, summary, err := train.Run(context.Background(), []string{"dataset"}, options)
	if err == nil {
		err = os.WriteFile("model.onnx", model.Bytes, 0o666)
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(summary)
}
