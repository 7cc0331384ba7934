package topic_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"

	"weir/capture"
	"weir/capture/topic"
)

func ExampleOpen() {
	ctx := context.Background()
	source, err := topic.Open(ctx, "kafka://127.0.0.1:9092/packets", topic.Options{UntilEnd: true})
	if err != nil {
		log.Fatal(err)
	}
	for err == nil {
		var chunk capture.Chunk
		chunk, err = source.Next(ctx)
		fmt.Println(len(chunk.Records), "packets")
	}
	fmt.Println(source.Report().Warnings, source.Close())
	if !errors.Is(err, io.EOF) {
		log.Fatal(err)
	}
}
