"""The error that the probe's child and its caller share."""

XML_ADVICE = "write it again on the node with `lstopo --of xml FILE`"


class ProbeError(Exception):
    """The hardware could not be read. The message is one line, with the cause and the fix."""
