package consensus

import "testing"

func TestOnlyAppendsThatWaitForNothingElseGoExpress(t *testing.T) {
	t.Parallel()
	n := lone(t)
	n.hear(message{kind: kindAppend, term: 2, index: 2, indexTerm: 1, entries: commands(2, 2, "a")})
	for name, c := range map[string]struct {
		term, index uint64
		entries     int
		want        bool
	}{
		"the next entry":                   {2, 3, 1, true},
		"no entry":                         {2, 3, 0, false},
		"a new term, which must be synced": {3, 3, 1, false},
		"an entry that may replace one":    {2, 2, 1, false},
		"more than the machine can take":   {2, 3, libraryApplyQueue, false},
	} {
		m := message{kind: kindAppend, term: c.term, index: c.index, entries: commands(c.index, c.term, numbered("e", c.entries)...)}
		if got := n.isSteady(&m); got != c.want {
			t.Errorf("%s: steady is %t", name, got)
		}
	}
}
