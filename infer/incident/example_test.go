package incident_test

import (
	"fmt"
	"log"

	"weir/features/window"
	"weir/infer/alert"
	"weir/infer/incident"
	"weir/models"
)

func ExampleNewWindows() {
	model, err := models.Default()
	if err != nil {
		log.Fatal(err)
	}
	judge := window.NewJudge(window.Options{Columns: model.Card.Names(), Samples: true})
	tracker, err := incident.NewWindows(judge, incident.Options{Model: model, Emit: func(a *alert.Alert) error {
		_, err := fmt.Println(a.Event, a.Target, a.Vectors)
		return err
	}})
	if err != nil {
		log.Fatal(err)
	}
	defer tracker.Close()

	// For each step, features.Meter gives a summary of its lanes.
	summaries := []*window.Summary{{Step: 1, Last: true}}
	fmt.Println(tracker.Step(judge.Close(summaries)), tracker.Totals().Attacks)
	// Output: <nil> 0
}
