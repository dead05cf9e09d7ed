package client

import (
	"sync"
	"testing"
	"time"

	"github.com/statenode/statenode/internal/notify"
)

func TestLanesLeaveWhenTheLastHasArrived(t *testing.T) {
	var c convoy
	first, second, last := c.depart(), c.depart(), c.depart()
	var waiting sync.WaitGroup
	waiting.Go(func() { c.arrive(first, time.Hour) })
	waiting.Go(func() { c.arrive(second, time.Hour) })
	eventually(t, "two lanes have arrived", func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return last.away == 1
	})
	if notify.Closed(last.over) {
		t.Error("the trip ended with a request still away")
	}
	c.arrive(last, time.Hour)
	waiting.Wait()
}

func TestASlowRequestIsWaitedForOnce(t *testing.T) {
	var c convoy
	slow, quick := c.depart(), c.depart()
	c.arrive(quick, 0)
	c.arrive(c.depart(), time.Hour)

	next := c.depart()
	c.arrive(slow, 0)
	if next.away != 1 {
		t.Errorf("a late request was counted for the next trip, which has %d away", next.away)
	}
	c.arrive(next, time.Hour)
}
