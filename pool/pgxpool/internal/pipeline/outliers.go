package pipeline

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/puzpuzpuz/xsync/v3"
)

const (
	// Text runs alone for at least this long after it was last slow or large.
	aloneFor = time.Second
	// maxOutliers bounds the memory for programs whose every text is new.
	maxOutliers = 256
	// The log names so many texts in a period, each once.
	logsInPeriod, logPeriod = 10, time.Minute
)

// outliers are the texts that run alone, because a call of theirs was slow or large. A text shares again
// once a call of it has been quick and small, at least aloneFor after the last that was not, and while none
// is stalled. So a stalled text delays its neighbours once, however long the stall lasts.
type outliers struct {
	texts *xsync.MapOf[string, *outlier]

	mu          sync.Mutex // It guards the fields below, and those of each outlier.
	logged      []string
	loggedSince time.Time
}

type outlier struct {
	text    string
	lastBad time.Time
	running []time.Time // when its calls began, oldest first
}

// A verdict is what a call that ran alone has shown of its text.
type verdict uint8

const (
	unproven verdict = iota // It failed, or its size is unknown.
	small
	large
)

// has takes no lock.
func (o *outliers) has(call *Call) bool {
	for i := range call.statements {
		if _, found := o.texts.Load(call.statements[i].text); found {
			return true
		}
	}
	return false
}

func (o *outliers) add(statements ...statement) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.texts.Size() >= maxOutliers {
		o.texts.Clear()
	}
	for i := range statements {
		text := statements[i].text
		found, _ := o.texts.LoadOrStore(text, &outlier{text: text})
		found.lastBad = time.Now()
	}
}

// A trial is a call that runs alone, with those of its texts that are outliers.
type trial struct {
	texts []*outlier
	began time.Time
}

func (o *outliers) beginTrial(call *Call) (t trial) {
	if !o.has(call) {
		return t
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	t.began = time.Now()
	for i := range call.statements {
		if found, ok := o.texts.Load(call.statements[i].text); ok {
			found.running = append(found.running, t.began)
			t.texts = append(t.texts, found)
		}
	}
	return t
}

// endTrial counts a call as slow if it has taken longer than the given time.
func (o *outliers) endTrial(t trial, v verdict, slow time.Duration) {
	if len(t.texts) == 0 {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	now := time.Now()
	for _, text := range t.texts {
		i := slices.Index(text.running, t.began)
		text.running = slices.Delete(text.running, i, i+1)
		isStalled := len(text.running) > 0 && now.Sub(text.running[0]) > slow
		switch {
		case v == large, isStalled, now.Sub(t.began) > slow:
			text.lastBad = now
		case v == small && now.Sub(text.lastBad) >= aloneFor:
			o.texts.Delete(text.text)
		}
	}
}

// mayLog reports whether the log should name a text now.
func (o *outliers) mayLog(text string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Since(o.loggedSince) > logPeriod {
		o.logged, o.loggedSince = nil, time.Now()
	}
	if len(o.logged) == logsInPeriod || slices.Contains(o.logged, text) {
		return false
	}
	o.logged = append(o.logged, text)
	return true
}

// logOverstay names a statement without its arguments.
func (c *Common) logOverstay(text string) {
	if c.outliers.mayLog(text) {
		c.logger().Warn("a statement overstayed on a shared connection, and runs alone for now", "sql", fmt.Sprintf("%.500s", text))
	}
}
