//! Stale or missing data is never shown as "all is well".
