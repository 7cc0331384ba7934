package capture_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"

	"weir/capture/files"
	"weir/capture/packet"
)

// Count the IP bytes that each address receives in a folder of captures.
func Example() {
	source, err := files.Open("captures")
	if err != nil {
		log.Fatal(err)
	}
	defer source.Close()
	received := map[packet.Addr]int64{}
	var headers []packet.Header
	for {
		chunk, err := source.Next(context.Background())
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			log.Fatal(err)
		}
		for i := range chunk.Records {
			var skip packet.Skip
			if headers, skip = packet.Decode(headers[:0], &chunk.Records[i]); skip == packet.Used {
				received[headers[0].Dst] += int64(headers[0].Length)
			}
		}
	}
	fmt.Println(received, source.Report().Warnings)
}
