//! An upstream's index file.
