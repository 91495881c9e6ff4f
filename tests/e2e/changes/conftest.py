from stages import stage  # noqa: F401
