//! Requirements files and Python locks.
