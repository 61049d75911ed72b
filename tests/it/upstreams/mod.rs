//! Imperfect and hostile upstreams.
