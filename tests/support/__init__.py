"""What the tests and benchmarks share: tools, test programs and the front ends that drive the plugin."""
