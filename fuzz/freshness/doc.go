// Package freshness tests pgxpool's Cluster on a real primary and two standbys.
//
// Its history checker has writers in other processes count upwards, while readers with several bounds read the counts in
// every way that a reader can. Meanwhile replay pauses and lags, networks turn slow and silent, recovery conflicts with reads,
// servers restart, and replicas are promoted or left on the old history. No read may miss a commit that had returned
// its bound before the call, unless a promotion lost that commit, and no reader may write.
//
// As a test the checker meets each fault once. With -soak it goes on for that long. A seed repeats the
// faults, and not the schedule. The other tests each show one promise that depends on PostgreSQL.
package freshness
