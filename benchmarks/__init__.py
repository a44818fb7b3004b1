"""Speed and memory, measured on the machine at hand. docs/performance.md gives the methods."""
