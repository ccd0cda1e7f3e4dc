# Built-in functions that are compositions of others.
