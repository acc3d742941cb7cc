"""Where the time of runs goes: as a report, as a Chrome trace and as a RunMetadata."""
