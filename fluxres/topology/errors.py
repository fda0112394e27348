"""The error that the probe's child and its caller share."""

MEND_XML = "write it again on the node with `lstopo --of xml FILE`"


class ProbeError(Exception):
    """The hardware could not be read. The message is one line: the cause and the mend."""
