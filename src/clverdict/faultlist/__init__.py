"""Known faults of drivers, by version. Nothing here loads a compiler or a driver."""
