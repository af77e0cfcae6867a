package pipeline

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/puzpuzpuz/xsync/v3"
)

const (
	// Text runs alone for at least this long after it has last stalled or been large.
	aloneFor = time.Second
	// maxOutliers bounds the memory for programs whose every text is new.
	maxOutliers = 256
)

// outliers are the texts that have lately been slow or large. One runs alone for either of two reasons:
//
//   - It is barred, for a call that stalled or was large. That ends once a call has been quick and small, at least
//     aloneFor after the last that was not, and while none is stalled. So a stall delays neighbours only once.
//   - Its calls take longer than costly on average. It would gain little from sharing, and its neighbours would wait.
//     One slow call does not do that, since a busy server makes any statement slow now and then.
type outliers struct {
	texts           *xsync.MapOf[string, *outlier]
	costly, stalled time.Duration

	mu sync.Mutex // It guards changes to texts, and each outlier.
}

type outlier struct {
	text    string
	alone   atomic.Bool
	average time.Duration
	barred  time.Time   // when it last was; zero if it is not now
	running []time.Time // when its calls that run alone began, oldest first
}

// A verdict is what a call that ran alone has shown of its text.
type verdict uint8

const (
	unproven verdict = iota // It failed, or its size is unknown.
	small
	large
)

// runsAlone takes no lock.
func (o *outliers) runsAlone(call *Call) bool {
	for i := range call.statements {
		if found, ok := o.texts.Load(call.statements[i].text); ok && found.alone.Load() {
			return true
		}
	}
	return false
}

func (o *outliers) bar(statements ...statement) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for i := range statements {
		text := o.getLocked(statements[i].text)
		text.barred = time.Now()
		text.alone.Store(true)
	}
}

// noteLink takes the time that the server spent on the link of a call.
func (o *outliers) noteLink(call *Call, took time.Duration) {
	if took > o.stalled || call.size > largeResult {
		o.bar(call.statements...)
		return
	}
	each := took / time.Duration(len(call.statements))
	for i := range call.statements {
		text := call.statements[i].text
		if _, known := o.texts.Load(text); known || each > o.costly {
			o.mu.Lock()
			o.noteLocked(o.getLocked(text), each)
			o.mu.Unlock()
		}
	}
}

func (o *outliers) getLocked(text string) *outlier {
	if o.texts.Size() >= maxOutliers {
		o.texts.Range(func(other string, found *outlier) bool {
			if len(found.running) == 0 {
				o.texts.Delete(other)
			}
			return true
		})
	}
	found, _ := o.texts.LoadOrCompute(text, func() *outlier { return &outlier{text: text} })
	return found
}

// noteLocked moves a text's average, and forgets a text that has become as quick as any.
func (o *outliers) noteLocked(text *outlier, took time.Duration) {
	text.average += (min(took, o.stalled) - text.average) / 4
	isBarred := !text.barred.IsZero()
	text.alone.Store(isBarred || text.average > o.costly)
	present, _ := o.texts.Load(text.text) // A call may outlast its text's entry.
	if present == text && !isBarred && text.average < o.costly/8 {
		o.texts.Delete(text.text)
	}
}

// A trial is a call that runs alone, with those of its texts that are outliers.
type trial struct {
	texts      []*outlier
	statements int
	began      time.Time
}

func (o *outliers) beginTrial(call *Call) (t trial) {
	if !o.runsAlone(call) {
		return t
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	t.statements, t.began = len(call.statements), time.Now()
	for i := range call.statements {
		if found, ok := o.texts.Load(call.statements[i].text); ok {
			found.running = append(found.running, t.began)
			t.texts = append(t.texts, found)
		}
	}
	return t
}

// endTrial allows a call the given time for the network.
func (o *outliers) endTrial(t trial, v verdict, network time.Duration) {
	if len(t.texts) == 0 {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	now := time.Now()
	took := max(now.Sub(t.began)-network, 0)
	for _, text := range t.texts {
		i := slices.Index(text.running, t.began)
		text.running = slices.Delete(text.running, i, i+1)
		anotherIsStalled := len(text.running) > 0 && now.Sub(text.running[0])-network > o.stalled
		switch {
		case v == large, took > o.stalled, anotherIsStalled:
			text.barred = now
		case v == unproven:
			continue
		case now.Sub(text.barred) >= aloneFor:
			text.barred = time.Time{}
		}
		o.noteLocked(text, took/time.Duration(t.statements))
	}
}
