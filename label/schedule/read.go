package schedule

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"weir/label/stamp"
)

const maxLines = 1_000_000

var (
	newlines = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ")
	// A list of mappings, a "rules" key or JSON, for a file whose name says nothing.
	yamlSign = regexp.MustCompile(`(?im)^\s*(- +[{"']*\w+["']?:|"?(rules|label)"?:|\[\s*\{|\{\s*")`)
)

// Parse reads a schedule in YAML, JSON or CSV. Errors start with file and line.
func Parse(file, text string, times stamp.Parser) ([]Rule, error) {
	text = newlines.Replace(text)
	if strings.Count(text, "\n") > maxLines {
		return nil, fmt.Errorf("%s has more than a schedule's limit of %d lines", file, maxLines)
	}
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if strings.HasPrefix(line, "```") { // pasted from Markdown
			lines[i] = ""
		}
	}
	var (
		drafts []draft
		err    error
	)
	extension := strings.ToLower(filepath.Ext(file))
	if at, _ := findHeader(lines); extension != ".csv" && yamlSign.MatchString(text[:min(len(text), 1<<14)]) || at < 0 && (extension == ".yaml" || extension == ".yml") {
		drafts, err = readYAML(file, strings.Join(lines, "\n"))
	} else {
		drafts, err = readCSV(file, lines)
	}
	if err != nil {
		return nil, err
	}
	return finish(file, drafts, times)
}
