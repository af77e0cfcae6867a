// Package checks holds tests of the repository as a user gets it: that the
// module can be depended on, what it links, and that the manual's code and links are real.
package checks
