"""Finding drivers, recording an application, and replaying a trace. None of it needs the compiler."""
