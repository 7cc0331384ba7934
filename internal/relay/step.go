// Package relay carries each partition's summaries to a group's judge, through a
// topic that has a partition for each, and matches them up again by step.
package relay

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"weir/capture/topic"
)

// Version is that of the messages. Newer ones are refused.
const Version = 1

// A Step is what one partition had in one step.
type Step struct {
	Version int
	Number  int64
	Last    bool // the stream ends or restarts after it
	// Origin is the step's own, but its Done lists what ended in this step.
	topic.Origin
	Body []byte `json:"-"`

	offset int64 // of its first message
}

// encode writes a line of JSON and the body.
func (s Step) encode() ([]byte, error) {
	s.Version = Version
	line, err := json.Marshal(s)
	return append(append(append(make([]byte, 0, len(line)+1+len(s.Body)), line...), '\n'), s.Body...), err
}

func decode(data []byte) (*Step, error) {
	line, body, _ := bytes.Cut(data, []byte{'\n'})
	s := &Step{Body: body}
	err := json.Unmarshal(line, s)
	if s.Version > Version {
		return nil, fmt.Errorf("a summary has format version %d, and this Weir reads up to %d: use a newer Weir", s.Version, Version)
	}
	if err != nil || len(s.Stretches) == 0 {
		return nil, errors.New("a message is not one of Weir's summaries; nothing else may write to this topic")
	}
	return s, nil
}

// A step is cut into messages that fit a broker's default limit. Their key is
// the sender's random name, the part's number and the number of parts.
const (
	partBytes = 512 << 10
	keyForm   = "%s %d/%d"
)
