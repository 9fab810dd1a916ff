//! What a redrive says of "processed" and "came back" was seen.
