//! The only code that dials registries.
