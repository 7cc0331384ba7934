// Package config gives a command's flags their values from the environment and
// a config file, so that every flag is also a variable and a key.
package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cast"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/spf13/viper"
)

// Flag is the flag that names the config file.
const Flag = "config"

// Apply sets each flag of cmd that the command line left out: from its WEIR_
// variable, or else from the command's section of the file, or else from the
// file's top level. A key that no command knows is an error.
func Apply(cmd *cobra.Command) error {
	path, _ := cmd.Flags().GetString(Flag)
	if path == "" {
		path = os.Getenv(variable(Flag))
	}
	values, err := read(path, cmd.Root())
	if err != nil {
		return err
	}
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if f.Changed || err != nil || !settable(f) {
			return
		}
		if text := os.Getenv(variable(f.Name)); text != "" {
			err = set(f, text, variable(f.Name))
			return
		}
		for c := cmd; c != nil; c = c.Parent() {
			if key := section(c) + f.Name; values[key] != nil {
				err = set(f, values[key], path+": "+key)
				return
			}
		}
	})
	return err
}

func settable(f *pflag.Flag) bool { return f.Name != "help" && f.Name != "version" && f.Name != Flag }

func variable(flag string) string {
	return "WEIR_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// section is the prefix of a command's own keys, such as "dataset.split.".
func section(c *cobra.Command) string {
	if !c.HasParent() {
		return ""
	}
	return section(c.Parent()) + c.Name() + "."
}

func read(path string, root *cobra.Command) (map[string]any, error) {
	if path == "" {
		return nil, nil
	}
	v := viper.New()
	v.SetConfigFile(path)
	v.SetConfigType("toml")
	if !strings.HasSuffix(strings.ToLower(path), ".toml") {
		v.SetConfigType("yaml") // which covers JSON
	}
	if err := v.ReadInConfig(); err != nil {
		if _, ok := errors.AsType[*fs.PathError](err); ok {
			return nil, err
		}
		return nil, fmt.Errorf("%s: %s", path, strings.Join(strings.Fields(errors.Unwrap(err).Error()), " "))
	}
	known := map[string]bool{}
	collect(root, known)
	values := map[string]any{}
	for _, written := range slices.Sorted(slices.Values(v.AllKeys())) {
		key := strings.ReplaceAll(written, "_", "-")
		if !known[key] && (v.Get(written) != nil || !known[key+"."]) {
			return nil, fmt.Errorf("%s: unknown key %q; keys are the names of flags, at the top level or under a command's name", path, written)
		}
		values[key] = v.Get(written)
	}
	return values, nil
}

// collect adds the sections and keys of cmd and the commands below it.
func collect(cmd *cobra.Command, known map[string]bool) {
	known[section(cmd)] = true
	add := func(f *pflag.Flag) {
		for c := cmd; c != nil && settable(f); c = c.Parent() {
			known[section(c)+f.Name] = true
		}
	}
	cmd.LocalFlags().VisitAll(add)
	cmd.InheritedFlags().VisitAll(add)
	for _, sub := range cmd.Commands() {
		collect(sub, known)
	}
}

func set(f *pflag.Flag, value any, origin string) error {
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	} else if _, takesList := f.Value.(pflag.SliceValue); !takesList {
		return fmt.Errorf("%s takes one value, not a list", origin)
	}
	for _, item := range items {
		text, err := cast.ToStringE(item)
		if err == nil {
			err = f.Value.Set(spell(f, strings.TrimSpace(text)))
		}
		if err != nil {
			return fmt.Errorf("%s: %q is not a valid %s: %w", origin, text, f.Value.Type(), err)
		}
	}
	f.Changed = true
	return nil
}

// spell accepts YAML 1.1's words for true and false.
func spell(f *pflag.Flag, text string) string {
	if f.Value.Type() == "bool" {
		switch strings.ToLower(text) {
		case "yes", "on":
			return "true"
		case "no", "off":
			return "false"
		}
	}
	return text
}
