// A library whose `enter` goes from C to Go and back to C, which calls the callback.
// Its `crash` goes the same way once more, on a goroutine stack that has had to move.
package main

/*
typedef void (*callback)(void);
static void call(callback function) { function(); __asm__(""); }
static void fault(void) { *(volatile int *)0 = 1; }
*/
import "C"
import "os"

//export enter
func enter(function C.callback) { C.call(function) }

//export crash
func crash() {
	grow(200)
	if os.Getenv("GO_FAULT") != "" {
		println(load(nil))
	}
	C.fault()
}

//go:noinline
func load(pointer *int) int { return *pointer }

//go:noinline
func grow(depth int) byte {
	var padding [1024]byte
	if depth > 0 {
		padding[depth] = grow(depth - 1)
	}
	return padding[depth/2]
}

func main() {}
