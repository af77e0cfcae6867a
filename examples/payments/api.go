package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"net/http"
)

const largestRequest = 1 << 12

func routes(l *ledger, metrics, board http.Handler) http.Handler {
	mux := http.NewServeMux()
	// A service that others can reach would have these three on a private listener.
	mux.Handle("GET /metrics", metrics)
	mux.Handle("/debug/pools", board)
	mux.HandleFunc("GET /ready", func(w http.ResponseWriter, r *http.Request) {
		respond(w, "ready", ready(r.Context(), l.db, probeTimeout))
	})

	mux.HandleFunc("GET /audit", func(w http.ResponseWriter, r *http.Request) {
		total, err := l.audit(r.Context())
		respond(w, total, err)
	})
	mux.Handle("PUT /accounts/{id}", put(l.open))
	mux.Handle("PUT /transfers/{id}", put(l.transfer))
	mux.HandleFunc("GET /accounts/{id}", func(w http.ResponseWriter, r *http.Request) {
		a, err := l.account(r.Context(), r.PathValue("id"))
		respond(w, a, err)
	})
	// This gives each request's context a deadline, by which the pool also orders its queue under overload.
	return http.TimeoutHandler(http.MaxBytesHandler(mux, largestRequest), requestTimeout, "timed out: send the same request again\n")
}

func put[T any](store func(ctx context.Context, id string, value T) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var value T
		body := json.NewDecoder(r.Body)
		body.DisallowUnknownFields()
		if err := body.Decode(&value); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		respond(w, value, store(r.Context(), r.PathValue("id"), value))
	}
}

func respond[T any](w http.ResponseWriter, value T, err error) {
	switch {
	case err == nil:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(value) // fails only if the client has gone
	case errors.Is(err, errInvalid):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case errors.Is(err, errNoAccount):
		http.Error(w, err.Error(), http.StatusNotFound)
	case errors.Is(err, errTaken):
		http.Error(w, err.Error(), http.StatusConflict)
	case errors.Is(err, errNoFunds):
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
	default:
		log.Print(err)
		w.Header().Set("Retry-After", "1")
		http.Error(w, "the database is unavailable: send the same request again", http.StatusServiceUnavailable)
	}
}
