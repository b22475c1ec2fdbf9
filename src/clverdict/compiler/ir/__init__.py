"""The IR that clang prints, as a small typed model, and the passes over it."""
