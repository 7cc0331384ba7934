// Package version names the build.
package version

// Number is written into datasets and models.
const Number = "0.1.0"
