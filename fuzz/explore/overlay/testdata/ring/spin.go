package ring

// spin replaces the ring's own, which takes no step and would only waste time.
func spin(uint) {}
