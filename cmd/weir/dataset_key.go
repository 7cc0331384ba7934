package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"weir/capture/anonymize"
)

const keyFileFlag = "anonymize-key-file"

// keyFlags ask for an anonymous dataset. The key itself is no flag, since other
// users of a machine can see a command line.
type keyFlags struct {
	required bool
	path     string
}

func (k *keyFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&k.required, "anonymize", false, "replace addresses but keep their prefixes, under the key in "+anonymize.KeyVariable)
	flags.StringVar(&k.path, keyFileFlag, "", "anonymize under the key in this `file`")
}

// load returns nil if there is no key. A key alone is taken as the wish to use it.
func (k *keyFlags) load(cmd *cobra.Command) (*anonymize.Mapper, error) {
	mapper, err := anonymize.Load(k.path)
	if err == nil && mapper == nil && (k.required || cmd.Flags().Changed(keyFileFlag)) { // as from an unset shell variable
		err = fmt.Errorf("--anonymize needs a key, in %s or by --%s; make one with: openssl rand -hex %d", anonymize.KeyVariable, keyFileFlag, anonymize.KeySize)
	}
	return mapper, err
}
