package ring

// spin passes n cycles or so, and touches no memory. The schedule explorer in
// fuzz/ replaces this file.
func spin(n uint) {
	for n > 0 {
		n--
	}
}
