// Package column describes the columns of a view, and holds rows in batches.
package column

// A View is a kind of row.
type View string

// The two views.
const (
	Flows   View = "flows"   // a row per bidirectional flow
	Windows View = "windows" // rows per target, host or prefix
)

// A Type is how a column's values are stored.
type Type string

// The types. No column holds nulls, NaN or infinity.
const (
	Int32   Type = "int32"
	Int64   Type = "int64"
	Float32 Type = "float32"
	Time    Type = "timestamp" // UTC microseconds since the epoch
	Text    Type = "string"
	List    Type = "list<int32>"
)

// A Role says what a column may be used for.
type Role string

// The roles. Only features go into a model unasked.
const (
	Identifier Role = "identifier" // says whose traffic it is, or when
	Feature    Role = "feature"    // says how the traffic behaves
	Meter      Role = "meter"      // says how the meter cut the row
	Label      Role = "label"
)

// A Column is one entry of the catalogue.
type Column struct {
	Name string `json:"name"`
	Type Type   `json:"type"`
	Unit string `json:"unit,omitempty"`
	Role Role   `json:"role"`
	// Revision grows when the definition changes, so that a model trained on
	// the old one is refused.
	Revision int    `json:"revision,omitempty"`
	Set      string `json:"-"` // the set that --columns selects it by
	Doc      string `json:"-"`
}

// Numeric reports whether a value is one number.
func (c Column) Numeric() bool { return c.Type == Int32 || c.Type == Int64 || c.Type == Float32 }
