//! Choosing Python releases and files.
