package main

import (
	"github.com/spf13/cobra"

	"weir/label"
)

// labelFlags are those of every command that reads labels.
type labelFlags struct {
	paths []string
	label.Options
}

func (l *labelFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&l.paths, "labels", nil, "`file` of label rules: a YAML or CSV schedule")
	flags.StringVar(&l.Timezone, "timezone", "", "`zone` of the labels' times that have none, such as UTC or America/Moncton")
}

// load returns nil if no labels were named.
func (l *labelFlags) load() (*label.Rules, error) {
	if len(l.paths) == 0 {
		return nil, nil
	}
	return label.LoadAll(l.paths, l.Options)
}
