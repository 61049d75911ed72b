//! Writing large logs.
