package dashboard

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

// Config says what a dashboard shows, and who may change it.
type Config struct {
	// Pools and Groups are shown in this order, under their names. One at least is required.
	// A group that is a [pool.ManagedCluster] is shown with its hosts.
	Pools  []pool.Managed
	Groups []Group
	// Authorize is asked before each change, and for nothing else. Without it the dashboard is read-only.
	Authorize func(*http.Request) bool
	// TrustedOrigins may send changes although the request's Host is another, as behind a plain HTTP
	// proxy that rewrites it. Each is the start of the page's address, such as "http://ops.example:8080".
	TrustedOrigins []string
}

// A Group is a [pool.Group] of any types, or a front end's.
type Group interface {
	Stats() pool.Stats
	Pools() iter.Seq[pool.Managed]
	Listen(listener func(wm.Event)) (stop func())
}

// A Dashboard is an [http.Handler]. It keeps its pools' history until it is closed.
type Dashboard struct {
	subjects  []*subject
	authorize func(*http.Request) bool
	origins   http.CrossOriginProtection

	closed    chan struct{}
	closeOnce sync.Once
	sampling  sync.WaitGroup
}

// New returns a dashboard, and starts to record. Its error names the field of cfg that is wrong.
func New(cfg Config) (*Dashboard, error) {
	switch {
	case len(cfg.Pools)+len(cfg.Groups) == 0:
		return nil, errors.New("dashboard: Pools and Groups are both empty")
	case slices.ContainsFunc(cfg.Pools, isNil) || slices.ContainsFunc(cfg.Groups, isNil):
		return nil, errors.New("dashboard: an entry of Pools or Groups is nil")
	}
	d := &Dashboard{authorize: cfg.Authorize, closed: make(chan struct{})}
	for _, origin := range cfg.TrustedOrigins {
		if err := d.origins.AddTrustedOrigin(origin); err != nil {
			return nil, fmt.Errorf("dashboard: TrustedOrigins: %w", err)
		}
	}
	for _, p := range cfg.Pools {
		d.add("pool", watchPool(p))
	}
	for _, g := range cfg.Groups {
		d.add("group", watchGroup(g))
	}
	d.sampling.Go(d.sampleUntilClosed)
	return d, nil
}

// isNil is also true of a nil pointer, as a constructor returns beside its error.
func isNil[T any](entry T) bool {
	v := reflect.ValueOf(entry)
	return !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil()
}

// add gives s a name that no other subject has, since an action names its subject.
func (d *Dashboard) add(defaultName string, s *subject) {
	base := shown(s.ownName)
	if base == "" {
		base = defaultName
	}
	s.name = base
	for n := 2; d.find(s.name) != nil; n++ {
		s.name = fmt.Sprint(base, " ", n)
	}
	d.subjects = append(d.subjects, s)
}

func (d *Dashboard) find(name string) *subject {
	if i := slices.IndexFunc(d.subjects, func(s *subject) bool { return s.name == name }); i >= 0 {
		return d.subjects[i]
	}
	return nil
}

func (d *Dashboard) sampleUntilClosed() {
	ticker := time.NewTicker(samplePeriod)
	defer ticker.Stop()
	for {
		select {
		case <-d.closed:
			return
		case <-ticker.C:
			for _, s := range d.subjects {
				s.sample()
			}
		}
	}
}

// Close stops the recording, and makes the handler answer 503. It leaves the pools open, and can be called again.
func (d *Dashboard) Close() {
	d.closeOnce.Do(func() {
		close(d.closed)
		d.sampling.Wait()
		for _, s := range d.subjects {
			s.journal.close()
		}
	})
}

// ServeHTTP looks at the method and the query alone, so that any path will do.
func (d *Dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Security-Policy", page().policy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Referrer-Policy", "same-origin")
	w.Header().Set("Cache-Control", "no-store")
	if err := d.serve(w, r); err != nil {
		writeJSON(w, err.status, err)
	}
}

func (d *Dashboard) serve(w http.ResponseWriter, r *http.Request) *refusal {
	select {
	case <-d.closed:
		return refuse(http.StatusServiceUnavailable, "the dashboard is closed")
	default:
	}
	switch format := r.URL.Query().Get("format"); {
	case r.Method == http.MethodPost:
		return d.serveAction(w, r)
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD, POST")
		return refuse(http.StatusMethodNotAllowed, "use GET to read, and POST to change")
	case format == "json":
		return d.serveState(w, r)
	case format != "":
		return refuse(http.StatusBadRequest, "format must be json, or left out for the page")
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_, _ = w.Write(page().html) // fails only if the client has gone
	return nil
}

// A refusal is the answer to a request that changed nothing.
type refusal struct {
	status int
	Text   string `json:"error"`
	// Needs is "token" if one might change the answer.
	Needs string `json:"needs,omitempty"`
}

func refuse(status int, format string, args ...any) *refusal {
	return &refusal{status: status, Text: shown(fmt.Sprintf(format, args...))}
}

func writeJSON[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // fails only if the client has gone
}
