package format

import (
	"maps"
	"reflect"
)

// An object is a JSON object. Its keys are written in alphabetical order.
type object map[string]any

// known leaves out the values that are zero or empty.
func (o object) known() object {
	maps.DeleteFunc(o, func(_ string, value any) bool {
		v := reflect.ValueOf(value)
		return v.IsZero() || (v.Kind() == reflect.Map || v.Kind() == reflect.Slice) && v.Len() == 0
	})
	return o
}

// with adds the values of more that are known.
func (o object) with(more object) object {
	maps.Copy(o, more.known())
	return o
}
