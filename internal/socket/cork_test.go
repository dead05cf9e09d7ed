package socket

import (
	"io"
	"slices"
	"testing"
)

type packets []string

func (p *packets) Write(b []byte) (int, error) {
	*p = append(*p, string(b))
	return len(b), nil
}

func TestACorkJoinsOnlyWhatIsWrittenMeanwhile(t *testing.T) {
	var got packets
	c := &Cork{W: &got}
	write := func(texts ...string) {
		for _, text := range texts {
			_, _ = io.WriteString(c, text)
		}
	}
	write("a")
	n, err := c.Join(new([]byte("left over")), func() { write("b", "c") })
	write("d")
	if n != 2 || err != nil || !slices.Equal(got, packets{"a", "bc", "d"}) {
		t.Errorf("sent %q, and Join gave %d, %v", got, n, err)
	}
}
