// Package hangup reports when the peer of a socket hangs up, without reading
// from it. Data that waits there, such as a notification, is neither consumed
// nor mistaken for a hang-up. It works on Linux; elsewhere it reports nothing.
package hangup
