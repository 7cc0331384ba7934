package schedule

import (
	"path/filepath"
	"regexp"
	"strings"

	"weir/label/stamp"
)

var (
	newlines = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	// A list of mappings, a "rules" key or JSON, for a file whose name says nothing.
	yamlSign = regexp.MustCompile(`(?im)^\s*(- +[{"']*\w+["']?:|"?(rules|label)"?:|\[\s*\{|\{\s*")`)
)

// Parse reads a schedule in YAML, JSON or CSV. Errors start with file and line.
func Parse(file, text string, times stamp.Parser) ([]Rule, error) {
	text = newlines.Replace(text)
	lines := strings.Split(text, "\n")
	var (
		drafts []draft
		err    error
	)
	extension := strings.ToLower(filepath.Ext(file))
	if at, _ := findHeader(lines); yamlSign.MatchString(text) && extension != ".csv" || at < 0 && (extension == ".yaml" || extension == ".yml") {
		drafts, err = readYAML(file, text)
	} else {
		drafts, err = readCSV(file, lines)
	}
	if err != nil {
		return nil, err
	}
	return finish(file, drafts, times)
}
