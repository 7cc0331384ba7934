package truth

import (
	"cmp"
	"errors"
	"time"

	"weir/label/stamp"
)

// detectUNSW knows UNSW-NB15's ground truth, and its flow rows with or without a header.
func detectUNSW(line string, number int) (*Format, error) {
	l := newLayout(line)
	name := "UNSW-NB15 flows"
	first, last := l.column("starttime", "stime"), l.column("lasttime", "ltime")
	category, detail, verdict := l.column("attackcategory", "attackcat"), l.column("attacksubcategory"), l.column("label")
	switch {
	case category >= 0 && (last >= 0 || l.column("sbytes") >= 0):
		l.tuple = [5]int{
			l.column("sourceip", "srcip"), l.column("sourceport", "sport"),
			l.column("destinationip", "dstip"), l.column("destinationport", "dsport"), l.column("protocol", "proto"),
		}
		if verdict < 0 {
			name = "UNSW-NB15 ground truth"
		}
	case len(l.cells) == 49 && l.isAddress(0) && l.isAddress(2):
		l.tuple, first, last, category, verdict = [5]int{0, 1, 2, 3, 4}, 28, 29, 47, 48
		number--
	default:
		return nil, nil //nolint:nilnil // another format
	}
	if !l.need(first, last, category, max(detail, 0), max(verdict, 0)) {
		return nil, errors.New("this UNSW-NB15 file lacks addresses, ports or times, so it cannot be tied to packets; use NUSW-NB15_GT.csv or UNSW-NB15_1.csv to _4.csv")
	}
	reader := func(times stamp.Parser) func(string, *entry) error {
		return func(line string, e *entry) (err error) {
			if err = l.cut(line, &e.tuple); err != nil {
				return err
			}
			if e.start, err = parseTime(l.cell(first), times); err != nil {
				return err
			}
			e.end, err = parseTime(l.cell(last), times)
			// Times are whole seconds, and the source does not say how they were rounded.
			e.start, e.end = e.start.Add(-time.Second), e.end.Add(time.Second)
			e.class.Label, e.class.Detail = cmp.Or(l.cell(category), "attack"), l.cell(detail)
			if v := l.cell(verdict); v == "0" || v == "0.0" {
				e.class.Label = cmp.Or(l.cell(category), "benign")
			}
			return err
		}
	}
	return &Format{name: name, skip: number, comma: l.comma, reader: reader}, nil
}
