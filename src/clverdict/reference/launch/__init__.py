"""Running a kernel: binding its memory, choosing a tier, and wording what it finds."""
