from flowstone._messages import Event, SessionLog, Summary, SummaryDescription, TaggedRunMetadata

__all__ = ["Event", "SessionLog", "Summary", "SummaryDescription", "TaggedRunMetadata"]
