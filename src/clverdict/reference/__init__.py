"""The specification as a program: objects, memory, queues, launches and the rules for the host."""
