// Package browsertest has no code of its own. Its test drives the dashboard's page in headless
// Chromium. It is a module of its own, so that users of the pool do not inherit the driver.
package browsertest
