package datasets_test

import (
	"context"
	"fmt"
	"log"

	"weir/datasets"
	"weir/features/column"
)

func ExampleDataset_Scan() {
	d, err := datasets.Open("dataset")
	if err != nil {
		log.Fatal(err)
	}
	var packets int64
	err = d.Scan(context.Background(), column.Flows, []string{"fwd_packets"}, func(b *column.Batch) error {
		for _, n := range b.Vectors[0].Ints {
			packets += n
		}
		return nil
	})
	fmt.Println(packets, err)
}

func ExampleCreate() {
	w, err := datasets.Create("dataset", datasets.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer w.Abort()
	b := column.NewBatch([]column.Column{{Name: "label", Type: column.Text, Role: column.Label}})
	b.Vectors[0].AppendText("benign")
	b.Len = 1
	if err = w.Part(column.Flows, 0).Write(b); err == nil {
		err = w.Commit(&datasets.Manifest{})
	}
	fmt.Println(err)
}
