//! Shows and moves the group's offsets, and replays ranges.
