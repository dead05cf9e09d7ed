package storage

import (
	"math/rand/v2"
	"strconv"
	"testing"
)

func TestRowsThatShareSetsKeepTheirOwnValues(t *testing.T) {
	const keys = 2 * rowSets * rowWays
	random, c, versions, hits := rand.New(rand.NewPCG(3, 4)), newRowCache(), make([]int, keys), 0
	for step := range 2 * keys {
		n := random.IntN(keys)
		key, want := []byte(strconv.Itoa(n)), strconv.Itoa(n*1000+versions[n])
		got, found, place := c.get(key)
		if found {
			if hits++; string(got) != want {
				t.Fatalf("key %d has %q, want %q", n, got, want)
			}
		}
		// A write may come between a reader's miss and its put.
		if step%5 == 0 {
			versions[n]++
			c.forget(key)
		}
		if !found {
			c.put(place, key, []byte(want))
		}
	}
	if hits < keys/4 {
		t.Errorf("only %d reads of %d were hits", hits, 2*keys)
	}
}
