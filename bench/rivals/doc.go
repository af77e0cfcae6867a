// Package rivals times the core beside Vitess's smartconnpool as well. It is a
// module of its own so that users do not inherit Vitess's dependencies.
package rivals
