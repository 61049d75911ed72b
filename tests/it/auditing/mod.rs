//! What auditors do with a log.
