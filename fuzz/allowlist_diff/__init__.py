"""A differential fuzzer for URL allowlists. It parses URLs, and never fetches one."""


class Failure(Exception):
    """The run cannot give a verdict. The message is for the user."""
